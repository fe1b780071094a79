use datafusion::arrow::json::writer::{LineDelimited, WriterBuilder};
use datafusion::arrow::record_batch::RecordBatch;

use super::{Encoder, unwritable};
use crate::error::Result;

/// One row object on each line.
pub struct Json {
    in_array: bool,
    has_rows: bool,
}

impl Json {
    pub fn new(in_array: bool) -> Self {
        Self { in_array, has_rows: false }
    }
}

impl Encoder for Json {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut writer =
            WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
        writer.write(batch).and_then(|()| writer.finish()).map_err(unwritable)?;
        let lines = writer.into_inner();
        if !self.in_array {
            return Ok(lines);
        }
        let mut elements = Vec::with_capacity(lines.len() + batch.num_rows());
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            elements.extend_from_slice(if std::mem::replace(&mut self.has_rows, true) {
                b",\n"
            } else {
                b"[\n"
            });
            elements.extend_from_slice(line);
        }
        Ok(elements)
    }

    fn finish(&mut self) -> Result<Vec<u8>> {
        let end = match (self.in_array, self.has_rows) {
            (false, _) => "",
            (true, false) => "[]\n",
            (true, true) => "\n]\n",
        };
        Ok(end.into())
    }
}
