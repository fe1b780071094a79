//! Serves requests, some of which wait for a lock that a background thread holds: shop [REQUESTS].

mod telemetry;

use std::error::Error;
use std::hint::black_box;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use opentelemetry::trace::{Tracer, TracerProvider};

static CATALOG: Mutex<u64> = Mutex::new(0);

#[inline(always)]
fn compute(steps: u64) -> u64 {
    let (mut state, mut step) = (1_u64, 0);
    while step < steps {
        state ^= (state << 13) ^ (state >> 7) ^ step;
        step += 1;
    }
    black_box(state)
}

#[inline(never)]
fn rebuild_index() {
    if let Ok(mut catalog) = CATALOG.lock() {
        *catalog = compute(2_000_000);
    }
}

#[inline(never)]
fn find_product() -> Option<u64> {
    Some(*CATALOG.lock().ok()? ^ compute(50_000))
}

#[inline(never)]
fn render_page() -> u64 {
    compute(100_000)
}

fn main() -> Result<(), Box<dyn Error>> {
    let requests: u32 = std::env::args().nth(1).map_or(Ok(300), |count| count.parse())?;
    let provider = telemetry::provider()?;
    let tracer = provider.tracer("shop");
    thread::Builder::new().name("indexer".into()).spawn(|| {
        loop {
            thread::sleep(Duration::from_millis(40));
            rebuild_index();
        }
    })?;
    let mut durations = Vec::new();
    for _ in 0..requests {
        thread::sleep(Duration::from_millis(3));
        let start = Instant::now();
        tracer.in_span("GET /product", |_| {
            tracer.in_span("lookup", |_| find_product());
            tracer.in_span("render", |_| render_page());
        });
        durations.push(start.elapsed());
    }
    durations.sort();
    if let Some(median) = durations.get(durations.len() / 2) {
        println!("The median request took {} µs.", median.as_micros());
    }
    Ok(provider.shutdown()?)
}
