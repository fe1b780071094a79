//! Mines a log's templates on one thread, as `../drain.py` does with drain3: `mine LOG`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

// The miner is no part of the API, and needs nothing else of the engine.
#[allow(dead_code, unused_imports)]
#[path = "../../engine/src/templates/mod.rs"]
mod templates;

use templates::{Miner, Shapes};

/// An import reads as much at once.
const BLOCK_BYTES: u64 = 1 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a log")?;
    let mut log = BufReader::new(File::open(path)?);
    let (mut miner, mut block, mut lines) = (Miner::default(), Vec::new(), 0);
    while log.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        log.read_until(b'\n', &mut block)?;
        let (text, mut start, mut shapes) = (str::from_utf8(&block)?, 0, Shapes::default());
        for end in memchr::memchr_iter(b'\n', &block) {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            // As drain3 is, it is spared the time, the level and the thread.
            let third_space = memchr::memchr_iter(b' ', line.as_bytes()).nth(2);
            shapes.add(&line[third_space.ok_or("a line has no message")? + 1..]);
        }
        lines += miner.add(shapes).len();
        block.clear();
    }
    println!("{lines} lines, {} templates", miner.finish().all.len());
    Ok(())
}
