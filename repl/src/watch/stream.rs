//! One file's growing content, which is known by its bytes whatever it is renamed to.

use std::io;

use memchr::{memchr, memmem, memrchr};
use serde::{Deserialize, Serialize};

use super::origin::Content;

const REMEMBERED_BYTES: usize = 1024;
const BLOCK_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stream {
    /// How far it has been taken.
    position: u64,
    /// The first and the last of those bytes.
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Stream {
    /// Where a fetch must start to show that it is of this stream.
    pub fn resumes_at(&self) -> u64 {
        self.position.saturating_sub(self.tail.len() as u64)
    }

    pub fn continues_in(&self, content: &Content) -> io::Result<bool> {
        Ok(!self.tail.is_empty() && content.read(self.resumes_at(), self.tail.len())? == self.tail)
    }

    /// A copy that was made for rotation can lack lines that were then read from the original.
    pub fn has_all_of(&self, content: &Content) -> io::Result<bool> {
        let head = content.read(0, self.head.len())?;
        Ok(!head.is_empty()
            && self.head.starts_with(&head)
            && content.read(self.position, 1)?.is_empty())
    }

    /// Finds its place in content that has lost its start, as a page of the latest lines does.
    pub fn relocate(&mut self, content: &Content) -> io::Result<bool> {
        let last_line = self
            .tail
            .strip_suffix(b"\n")
            .and_then(|tail| memrchr(b'\n', tail))
            .map_or(0, |at| at + 1);
        for sought in [self.tail.clone(), self.tail[last_line..].to_vec()] {
            // Without a time in it, a line could as well be a later one that is alike.
            let is_distinct = sought.iter().filter(|byte| byte.is_ascii_digit()).count() >= 6;
            let mut start = 0;
            while let block @ [_, ..] = &content.read(start, BLOCK_BYTES + sought.len())?[..]
                && is_distinct
            {
                if let Some(at) = memmem::find(block, &sought) {
                    (self.position, self.tail) = (start + (at + sought.len()) as u64, sought);
                    return Ok(true);
                }
                start += BLOCK_BYTES as u64;
            }
        }
        Ok(false)
    }

    /// The first line, if it names the columns of a table. Each piece of the table needs it.
    pub fn header(&self) -> &[u8] {
        let line = &self.head[..memchr(b'\n', &self.head).map_or(0, |at| at + 1)];
        let has_time = line
            .windows(7)
            .any(|run| run.iter().all(|byte| byte.is_ascii_digit() || *byte == b':'));
        if !has_time && line.iter().any(|byte| b",;\t".contains(byte)) { line } else { &[] }
    }

    /// The next whole lines. A line that is still being written is left for later.
    pub fn take(&mut self, content: &Content) -> io::Result<Vec<u8>> {
        let mut lines = content.read(self.position, BLOCK_BYTES)?;
        let unbroken = if lines.len() == BLOCK_BYTES { BLOCK_BYTES } else { 0 };
        lines.truncate(memrchr(b'\n', &lines).map_or(unbroken, |at| at + 1));
        let first_line =
            if self.position == 0 { memchr(b'\n', &lines).map_or(0, |at| at + 1) } else { 0 };
        self.head.extend(
            lines.iter().take((REMEMBERED_BYTES + first_line).saturating_sub(self.head.len())),
        );
        self.tail.extend(&lines[lines.len().saturating_sub(REMEMBERED_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(REMEMBERED_BYTES));
        self.position += lines.len() as u64;
        Ok(lines)
    }
}
