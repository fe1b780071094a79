//! `COPY … TO`. Parquet, and anything with options, is left to DataFusion's own writers.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::statement;
use crate::error::{Error, Result};
use crate::export::{self, Format};
use crate::import::files_under;
use crate::rows::Rows;
use crate::storage::{Environment, Kind, Location, describe};

pub async fn run(session: &SessionContext, copy: CopyToStatement) -> Result<Rows> {
    let environment = session.copied_config().get_extension::<Environment>().unwrap_or_default();
    let location = Location::new(Path::new(&copy.target), &environment)?;
    location.check_writable()?;
    location.reach().await?;
    let extension = Path::new(&copy.target).extension().map(|it| it.to_string_lossy().into_owned());
    let kind = copy.stored_as.clone().or(extension).unwrap_or_default().to_lowercase();
    // Files are written beside their target and then renamed, which must not replace a device.
    if matches!(&location.kind, Kind::Disk(path) if path.exists() && !path.is_file() && !path.is_dir())
    {
        return Err(Error::Query(format!("cannot copy to {location}: it is not a regular file")));
    }
    let is_plain =
        copy.options.is_empty() && copy.partitioned_by.is_empty() && !copy.target.ends_with('/');
    let format = match kind.as_str() {
        "json" if is_plain && copy.target.to_lowercase().ends_with(".trace.json") => {
            Format::TraceEvents
        }
        "csv" if is_plain => Format::Csv,
        "json" if is_plain => Format::Json,
        "ndjson" | "jsonl" if is_plain => Format::Ndjson,
        "md" | "markdown" if is_plain => Format::Markdown,
        "svg" if is_plain => Format::Svg,
        "html" if is_plain => Format::Html,
        "folded" if is_plain => Format::Folded,
        "pprof" if is_plain => Format::Pprof,
        "parquet" | "csv" | "json" => {
            let copy = CopyToStatement { stored_as: Some(kind), ..copy };
            return match location.kind {
                Kind::Disk(_) => statement::run(session, Statement::CopyTo(copy)).await,
                _ => upload(session, copy, &location).await,
            };
        }
        _ => {
            return Err(Error::Query(format!(
                "cannot copy to {location}: name a file that ends in .csv, .json, .ndjson, .md, .parquet, .svg, .html, .folded, .pprof or .trace.json (only CSV, JSON and Parquet take options)"
            )));
        }
    };
    let query = match copy.source {
        CopyToSource::Query(mut query) => {
            if format.is_flame() {
                leave_out_stacks(&mut query);
            }
            Some(Statement::Statement(Box::new(ast::Statement::Query(query))))
        }
        CopyToSource::Relation(name) => {
            DFParser::parse_sql(&format!("SELECT * FROM {name}")).map_err(Error::query)?.pop_front()
        }
    };
    let rows =
        statement::run(session, query.ok_or_else(|| Error::Query("COPY has no source".into()))?)
            .await?;

    let mut file = BufWriter::new(Arc::clone(&location.objects), location.path.clone());
    let written = write(rows, format, &mut file).await;
    if written.is_err() {
        let _ = file.abort().await;
    }
    let failed = |cause| unwritten(&location, cause);
    let count = written
        .map_err(|error| if let Error::Output(cause) = error { failed(cause) } else { error })?;
    file.shutdown().await.map_err(failed)?;
    let count = RecordBatch::try_from_iter([(
        "count",
        Arc::new(UInt64Array::from(vec![count])) as ArrayRef,
    )]);
    Ok(Rows::of_batch(count.map_err(|error| Error::query(error.into()))?))
}

fn unwritten(location: &Location, cause: std::io::Error) -> Error {
    let cause = cause.downcast().map_or_else(|cause| cause.to_string(), |cause| describe(&cause));
    Error::Query(format!("cannot write {location}: {cause}"))
}

/// Has DataFusion write to a temporary directory, since its errors would quote the server's.
async fn upload(session: &SessionContext, copy: CopyToStatement, to: &Location) -> Result<Rows> {
    let failed = |cause| unwritten(to, cause);
    let directory = tempfile::TempDir::with_prefix("tracefusion-").map_err(failed)?;
    let staged =
        directory.path().join(to.path.extension().map_or("copy".into(), |it| format!("copy.{it}")));
    let target =
        format!("{}{}", staged.display(), if copy.target.ends_with('/') { "/" } else { "" });
    let rows =
        statement::run(session, Statement::CopyTo(CopyToStatement { target, ..copy })).await?;
    let count =
        rows.batches().await?.pop().ok_or_else(|| Error::Query("COPY gave no count".into()))?;
    for file in staged.exists().then(|| files_under(&staged)).transpose()?.unwrap_or_default() {
        let parts = file.strip_prefix(&staged).into_iter().flatten();
        let path = parts.fold(to.path.clone(), |path, part| path.join(&*part.to_string_lossy()));
        let mut object = BufWriter::new(Arc::clone(&to.objects), path);
        let mut file = tokio::fs::File::open(file).await.map_err(failed)?;
        tokio::io::copy(&mut file, &mut object).await.map_err(failed)?;
        object.shutdown().await.map_err(failed)?;
    }
    Ok(Rows::of_batch(count))
}

/// All the rows of a flame, in their order, tell their stacks by their depths, at a fraction of the cost.
fn leave_out_stacks(query: &mut ast::Query) -> Option<()> {
    let written = ast::Query { with: None, ..query.clone() }.to_string();
    let ast::SetExpr::Select(select) = &mut *query.body else { return None };
    let function @ ast::TableFactor::Table { name, args: Some(_), alias: None, .. } =
        &select.from.first()?.relation
    else {
        return None;
    };
    let is_flame = ["flame", "flame_diff"].contains(&&*name.to_string().to_lowercase());
    if let (true, [ast::SelectItem::Wildcard(all)]) =
        (is_flame && written == format!("SELECT * FROM {function}"), &mut select.projection[..])
    {
        all.opt_except = Some(ast::ExceptSelectItem {
            first_element: ast::Ident::new("stack"),
            additional_elements: Vec::new(),
        });
    }
    Some(())
}

async fn write(mut rows: Rows, format: Format, file: &mut BufWriter) -> Result<u64> {
    let mut encoder = export::encoder(format, &rows.schema())?;
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        file.write_all(&encoder.encode(&batch)?).await.map_err(Error::Output)?;
    }
    file.write_all(&encoder.finish()?).await.map_err(Error::Output)?;
    Ok(count)
}
