//! What the parts of a call send to its merge, as rows.

use std::sync::Arc;

use datafusion::arrow::array::{LargeBinaryArray, RecordBatch, UInt8Array, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::cast::{as_large_binary_array, as_uint8_array, as_uint64_array};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};

use crate::load::KEY_COLUMNS;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Of the groups, as one part read them.
    Fingerprint,
    Group,
    Finding,
}

/// A group's rows.
pub type Relation = (SchemaRef, Vec<RecordBatch>);

pub fn replay((schema, batches): Relation) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter(batches.into_iter().map(Ok))))
}

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("kind", DataType::UInt8, false),
        Field::new("position", DataType::UInt64, false),
        Field::new("bytes", DataType::LargeBinary, false),
    ]))
}

pub fn message(kind: Kind, position: u64, bytes: &[u8]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        schema(),
        vec![
            Arc::new(UInt8Array::from(vec![kind as u8])),
            Arc::new(UInt64Array::from(vec![position])),
            Arc::new(LargeBinaryArray::from_vec(vec![bytes])),
        ],
    )?)
}

/// Depends on the rows' keys and on their order.
pub fn fingerprint(groups: &[Relation]) -> Result<[u8; 8]> {
    let mut folded = 0_u64;
    for batch in groups.iter().flat_map(|(_, batches)| batches) {
        let mut hashes = vec![0; batch.num_rows()];
        let keys = batch.columns().iter().take(KEY_COLUMNS.len());
        create_hashes(keys, &RandomState::with_seed(0), &mut hashes)?;
        folded = hashes.into_iter().fold(folded, |all, row| all.wrapping_mul(31).wrapping_add(row));
    }
    Ok(folded.to_le_bytes())
}

/// The groups and the findings of all the parts, in order.
pub async fn receive(
    mut rows: SendableRecordBatchStream,
    memory: &MemoryReservation,
) -> Result<(Vec<Relation>, Vec<Vec<u8>>)> {
    let mut all = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        memory.try_grow(batch.get_array_memory_size())?;
        let [kinds, positions, bytes] = batch.columns() else { continue };
        let (kinds, positions) = (as_uint8_array(kinds)?, as_uint64_array(positions)?);
        let bytes = as_large_binary_array(bytes)?;
        let row = |at| (kinds.value(at), positions.value(at), bytes.value(at).to_vec());
        all.extend((0..batch.num_rows()).map(row));
    }
    all.sort_unstable();
    let mut by_kind: [Vec<_>; 3] = Default::default();
    for (kind, _, bytes) in all {
        by_kind
            .get_mut(usize::from(kind))
            .into_iter()
            .zip([bytes])
            .for_each(|(to, it)| to.push(it));
    }
    let [fingerprints, groups, findings] = by_kind;
    if fingerprints.windows(2).any(|pair| pair[0] != pair[1]) {
        return exec_err!(
            "an executor was lost, and a group came out differently when it was computed again; run the query again"
        );
    }
    Ok((groups.iter().map(|bytes| read_batches(bytes)).collect::<Result<_>>()?, findings))
}

pub fn write_batches(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

pub fn read_batches(bytes: &[u8]) -> Result<Relation> {
    let reader = StreamReader::try_new(bytes, None)?;
    Ok((reader.schema(), reader.collect::<Result<_, _>>()?))
}
