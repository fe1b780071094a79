//! Reads the parts of a data file that a selection touches.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::{
    ParquetRecordBatchStreamBuilder, ProjectionMask, parquet_to_arrow_schema,
};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use datafusion::parquet::file::statistics::Statistics;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;
use tracefusion_udfs::Selection;

use super::{DataFile, Store, encoding};

const BATCH_ROWS: usize = 8192;
const FOOTER_GUESS_BYTES: usize = 64 << 10;

/// Text columns of few values, which are read without copying each row's text.
const AS_DICTIONARIES: [&str; 8] =
    ["host", "state", "reason", "syscall", "function", "service", "name", "kind"];

#[derive(Debug)]
pub struct StoredFile {
    pub entry: DataFile,
    pub location: Path,
    objects: Arc<dyn ObjectStore>,
    footer: OnceCell<ArrowReaderMetadata>,
}

impl StoredFile {
    pub fn new(store: &Store, entry: DataFile) -> Self {
        let (location, objects) = (store.locate(&entry.path), Arc::clone(&store.objects));
        Self { entry, location, objects, footer: OnceCell::new() }
    }

    /// Judges by the manifest alone.
    pub fn may_match(&self, selection: &Selection) -> bool {
        let hosts = selection.host.as_deref().zip(self.entry.host.as_deref());
        hosts.is_none_or(|(wanted, host)| wanted == host) && meets(selection, self.entry.time)
    }

    /// The columns come in the file's order.
    pub fn read(
        self: Arc<Self>,
        columns: Vec<String>,
        selection: Selection,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let location = self.location.clone();
        let open = async move {
            let footer =
                self.footer.get_or_try_init(|| Fetcher(Arc::clone(&self)).footer()).await?.clone();
            let positions = columns.iter().map(|name| footer.schema().index_of(name));
            let projection = ProjectionMask::roots(
                footer.parquet_schema(),
                positions.collect::<Result<Vec<_>, _>>()?,
            );
            let groups = footer.metadata().row_groups().iter().enumerate();
            let groups = groups
                .filter(|(_, group)| may_match(group, &selection))
                .map(|(at, _)| at)
                .collect();
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(Fetcher(self), footer);
            builder
                .with_projection(projection)
                .with_row_groups(groups)
                .with_batch_size(BATCH_ROWS)
                .build()
        };
        let named = move |cause| {
            DataFusionError::Execution(format!("cannot read the store's file /{location}: {cause}"))
        };
        stream::once(open).try_flatten().map_err(named).boxed()
    }
}

fn meets(selection: &Selection, time: Option<[i64; 2]>) -> bool {
    selection
        .periods
        .as_ref()
        .zip(time)
        .is_none_or(|(periods, [first, last])| periods.meets(first, last))
}

fn may_match(group: &RowGroupMetaData, selection: &Selection) -> bool {
    let has_thread = || {
        let wanted = selection.tids.as_ref()?;
        let Statistics::Int32(tids) = encoding::statistics(group, "tid")? else { return None };
        let (low, high) = (*tids.min_opt()?, *tids.max_opt()?);
        Some(wanted.get(wanted.partition_point(|tid| tid.0 < low)).is_some_and(|tid| tid.0 <= high))
    };
    let has_trace = || {
        let (ids, wanted) =
            (encoding::statistics(group, "trace_id")?, selection.trace_ids.as_ref()?);
        let (low, high) = (ids.min_bytes_opt()?, ids.max_bytes_opt()?);
        Some(
            wanted
                .get(wanted.partition_point(|id| id.as_bytes() < low))
                .is_some_and(|id| id.as_bytes() <= high),
        )
    };
    meets(selection, encoding::time_bounds(group))
        && has_thread() != Some(false)
        && has_trace() != Some(false)
}

struct Fetcher(Arc<StoredFile>);

impl Fetcher {
    async fn footer(mut self) -> ParquetResult<ArrowReaderMetadata> {
        let metadata = self.get_metadata(None).await?;
        let stored = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None)?;
        let is_table = self.0.entry.event.is_none();
        let fields = stored.fields().iter().map(|field| match field.data_type() {
            DataType::Utf8 if is_table && AS_DICTIONARIES.contains(&field.name().as_str()) => {
                Arc::new(Field::new_dictionary(
                    field.name(),
                    DataType::Int32,
                    DataType::Utf8,
                    field.is_nullable(),
                ))
            }
            _ => Arc::clone(field),
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(schema))
    }
}

fn external(cause: datafusion::object_store::Error) -> ParquetError {
    ParquetError::External(Box::new(cause))
}

impl AsyncFileReader for Fetcher {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.0.objects.get_range(&self.0.location, range).map_err(external).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move { self.0.objects.get_ranges(&self.0.location, &ranges).await.map_err(external) }
            .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let (reader, size) = (
            ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS_BYTES)),
            self.0.entry.bytes,
        );
        reader.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
