//! Results as tables for people: times as times, and durations with units.

use std::io::IsTerminal;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use futures::TryStreamExt;
use tracefusion::arrow::array::{Array, ArrayRef, AsArray};
use tracefusion::arrow::compute::cast;
use tracefusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use tracefusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use tracefusion::{Rows, format_duration};

use crate::error::Result;
use crate::terminal;

/// A terminal gets the first rows and a count. A pipe gets all.
const ROWS_ON_A_TERMINAL: usize = 200;

pub fn empty<'a>(header: impl IntoIterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table
        .load_preset(presets::UTF8_FULL_CONDENSED)
        .set_header(header.into_iter().map(terminal::escape));
    table.set_style(comfy_table::TableComponent::VerticalLines, '│');
    if let Some(width) = terminal::width() {
        table.set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
    }
    table
}

pub async fn print(mut rows: Rows) -> Result<()> {
    let schema = rows.schema();
    let is_terminal = std::io::stdout().is_terminal();
    let limit = if is_terminal { ROWS_ON_A_TERMINAL } else { usize::MAX };
    let mut table = empty(schema.fields().iter().map(|field| field.name().as_str()));
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        let shown = batch.slice(0, batch.num_rows().min(limit.saturating_sub(count)));
        count += batch.num_rows();
        let columns = schema
            .fields()
            .iter()
            .zip(shown.columns())
            .map(|(field, column)| cells(field.name(), column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        table.add_rows(
            (0..shown.num_rows())
                .map(|row| columns.iter().map(move |cells| terminal::escape(&cells[row]))),
        );
    }
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
        if field.data_type().is_numeric() && schema.fields().len() <= 12 {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
        if matches!(field.data_type(), DataType::List(_)) {
            column.set_delimiter(' ');
        }
    }
    terminal::print(&table.trim_fmt())?;
    if count > limit {
        terminal::note(format!("{limit} of {count} rows; a pipe or COPY … TO gets them all"));
    }
    Ok(())
}

fn cells(name: &str, column: &ArrayRef) -> Result<Vec<String>> {
    let numbers = || cast(column, &DataType::Float64);
    Ok(match column.data_type() {
        DataType::Int64 if name == "ts" || name.ends_with("_ts") => {
            let instant = |ts| {
                chrono::DateTime::from_timestamp_nanos(ts)
                    .format("%Y-%m-%d %H:%M:%S%.9f")
                    .to_string()
            };
            column
                .as_primitive::<Int64Type>()
                .iter()
                .map(|ts| ts.map(instant).unwrap_or_default())
                .collect()
        }
        number if number.is_numeric() && name.ends_with("_ns") => numbers()?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|ns| ns.map(format_duration).unwrap_or_default())
            .collect(),
        DataType::List(item) if name == "stack" && item.data_type().is_string() => {
            let stack = |frames: Option<ArrayRef>| {
                frames.map_or(Ok(String::new()), |frames| Ok(cells("", &frames)?.join(" › ")))
            };
            column.as_list::<i32>().iter().map(stack).collect::<Result<_>>()?
        }
        _ => {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
            (0..column.len())
                .map(|row| formatter.value(row).try_to_string())
                .collect::<std::result::Result<_, _>>()?
        }
    })
}
