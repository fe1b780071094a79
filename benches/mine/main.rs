//! Mines a log's templates on one thread, as `../drain.py` does with drain3: `mine LOG`.

use std::fs::File;
use std::io::{BufRead, BufReader};

// The miner is no part of the API, and needs nothing else of the engine.
#[allow(dead_code, unused_imports)]
#[path = "../../engine/src/templates/mod.rs"]
mod templates;

use templates::{Miner, Shapes};

const BLOCK_LINES: usize = 16_384;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a log")?;
    let mut log = BufReader::with_capacity(1 << 16, File::open(path)?);
    let (mut miner, mut line, mut lines) = (Miner::default(), String::new(), 0);
    while !log.fill_buf()?.is_empty() {
        let mut shapes = Shapes::default();
        for _ in 0..BLOCK_LINES {
            line.clear();
            if log.read_line(&mut line)? == 0 {
                break;
            }
            // As drain3 is, it is spared the time, the level and the thread.
            let third_space = memchr::memchr_iter(b' ', line.as_bytes()).nth(2);
            shapes.add(&line[third_space.ok_or("a line has no message")? + 1..]);
        }
        lines += miner.add(shapes).len();
    }
    println!("{lines} lines, {} templates", miner.finish().all.len());
    Ok(())
}
