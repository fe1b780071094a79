//! Embeds the engine, and prints the threads that a recording's requests waited for.
//!
//! `cargo run --release --example lock_holders -- examples/mutex.tar.zst`

use tracefusion::arrow::array::AsArray;
use tracefusion::arrow::datatypes::Int64Type;
use tracefusion::{Engine, ReadOptions, Source, format_duration};

const QUERY: &str = "
    SELECT blamed_thread, coalesce(blamed_function, 'an unknown function'), sum(duration_ns) AS ns
    FROM critical_path(requests)
    WHERE blamed_thread IS NOT NULL
    GROUP BY 1, 2
    ORDER BY ns DESC
    LIMIT 3";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("give a trace or a store")?;
    let engine = Engine::open([Source::new(path)], &ReadOptions::new()).await?;
    for batch in engine.sql(QUERY).await?.batches().await? {
        let threads = batch.column(0).as_string::<i32>();
        let functions = batch.column(1).as_string::<i32>();
        let times = batch.column(2).as_primitive::<Int64Type>();
        for row in 0..batch.num_rows() {
            let time = format_duration(times.value(row) as f64);
            println!("{time} waiting for {} in {}", threads.value(row), functions.value(row));
        }
    }
    Ok(())
}
