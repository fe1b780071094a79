use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;

use super::cells::cells;
use super::{Encoder, unwritable};
use crate::error::Result;

pub struct Csv {
    /// Until it is written.
    header: Option<Vec<String>>,
}

impl Csv {
    pub fn new(schema: &SchemaRef) -> Self {
        Self {
            header: Some(
                schema.fields().iter().map(|field| defuse(field.name().clone())).collect(),
            ),
        }
    }

    fn write(&mut self, columns: &[Vec<String>], rows: usize) -> Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        if let Some(header) = self.header.take() {
            writer.write_record(header).map_err(unwritable)?;
        }
        for row in 0..rows {
            writer.write_record(columns.iter().map(|column| &column[row])).map_err(unwritable)?;
        }
        writer.into_inner().map_err(unwritable)
    }
}

/// Spreadsheets run a cell that starts with one of these characters, unless it is a number.
fn defuse(cell: String) -> String {
    let is_formula =
        cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}

impl Encoder for Csv {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let column =
            |array| Ok(cells(array).map_err(unwritable)?.into_iter().map(defuse).collect());
        self.write(
            &batch.columns().iter().map(column).collect::<Result<Vec<_>>>()?,
            batch.num_rows(),
        )
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        self.write(&[], 0)
    }
}
