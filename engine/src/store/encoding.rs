//! How columns become Parquet. Row groups are encoded apart from their files, so on any core.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::ColumnPath;

/// The columns that queries prune by.
const WITH_STATISTICS: [&str; 8] =
    ["ts", "start_ts", "end_ts", "duration_ns", "tid", "trace_id", "host", "name"];

pub type FileWriter = SerializedFileWriter<Vec<u8>>;

pub fn file_writer(schema: &Schema) -> Result<FileWriter> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 14)
        .set_data_page_row_count_limit(1 << 17);
    for field in schema.fields() {
        let name = field.name().as_str();
        let column = || ColumnPath::from(name);
        if WITH_STATISTICS.contains(&name) {
            properties =
                properties.set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
        }
        let is_instant =
            *field.data_type() == DataType::Int64 && matches!(name, "ts" | "start_ts" | "end_ts");
        if is_instant {
            properties = properties.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
        }
        if is_instant || matches!(name, "span_id" | "parent_span_id") {
            properties = properties.set_column_dictionary_enabled(column(), false);
        }
    }
    let root = ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr();
    SerializedFileWriter::new(Vec::new(), root, Arc::new(properties.build()))
}

/// A text column may be given as a dictionary.
pub fn encode_row_group(schema: &SchemaRef, columns: &[ArrayRef]) -> Result<Vec<ArrowColumnChunk>> {
    if columns.len() != schema.fields().len() {
        return Err(ParquetError::General("a row group does not match its schema".into()));
    }
    let given = schema.fields().iter().zip(columns);
    let fields: Vec<_> = given
        .map(|(field, column)| (**field).clone().with_data_type(column.data_type().clone()))
        .collect();
    let factory = ArrowRowGroupWriterFactory::new(
        &file_writer(schema)?,
        Arc::new(Schema::new(fields.clone())),
    );
    let mut writers = factory.create_column_writers(0)?.into_iter();
    let mut chunks = Vec::new();
    for (field, column) in fields.iter().zip(columns) {
        for (leaf, mut writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
            writer.write(leaf)?;
            chunks.push(writer.close()?);
        }
    }
    Ok(chunks)
}

pub fn append_row_group(file: &mut FileWriter, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

pub fn statistics<'a>(group: &'a RowGroupMetaData, column: &str) -> Option<&'a Statistics> {
    group.columns().iter().find(|chunk| chunk.column_path().parts() == [column])?.statistics()
}

/// The first and the last instant in a row group.
pub fn time_bounds(group: &RowGroupMetaData) -> Option<[i64; 2]> {
    let instants = |column| match statistics(group, column)? {
        Statistics::Int64(values) => Some([*values.min_opt()?, *values.max_opt()?]),
        _ => None,
    };
    instants("ts").or_else(|| Some([instants("start_ts")?[0], instants("end_ts")?[1]]))
}

pub fn file_time_bounds(metadata: &ParquetMetaData) -> Option<[i64; 2]> {
    let bounds = metadata.row_groups().iter().map(time_bounds).collect::<Option<Vec<_>>>()?;
    bounds.into_iter().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}
