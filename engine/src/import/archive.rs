//! Unpacks tar and zstd files, so that readers see plain files.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

/// Traces shrink about tenfold. What grows far more than this is made to fill a disk.
const MAX_GROWTH: u64 = 2_000;
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;

const TAR_BLOCK: usize = 512;

pub fn recognises(head: &[u8]) -> bool {
    is_zstd(head) || is_tar(head)
}

fn is_zstd(head: &[u8]) -> bool {
    // Parallel compressors start with a skippable frame.
    matches!(head, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// Unpacks into the empty directory `into`, and returns that, or the file if there is only a
/// compressed file.
pub fn unpack(archive: &Path, into: &Path) -> io::Result<PathBuf> {
    let file = File::open(archive)?;
    let mut allowance = file.metadata()?.len().saturating_mul(MAX_GROWTH).max(ALWAYS_ALLOWED_BYTES);
    let (head, mut content) = peek(BufReader::with_capacity(1 << 17, file))?;
    let head = if is_zstd(&head) {
        let mut decoder = zstd::Decoder::new(content)?;
        decoder.window_log_max(31)?;
        let (head, unpacked) = peek(decoder)?;
        content = unpacked;
        head
    } else {
        head
    };
    if !is_tar(&head) {
        let target = into.join("content");
        return copy(content, &target, &mut allowance).map(|()| target);
    }
    for entry in tar::Archive::new(content).entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        // Links could lead out of the directory, and so could `..`.
        if entry.header().entry_type().is_file()
            && !path.components().any(|part| part == Component::ParentDir)
        {
            let inside: PathBuf =
                path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            let (target, size) = (into.join(inside), entry.size());
            fs::create_dir_all(target.parent().unwrap_or(into))?;
            copy(entry, &target, &mut allowance)?;
            if target.metadata()?.len() < size {
                return Err(io::Error::other(format!("it ends inside {}", path.display())));
            }
        }
    }
    Ok(into.to_owned())
}

fn peek<'a>(mut reader: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    reader.by_ref().take(TAR_BLOCK as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(io::Cursor::new(head).chain(reader))))
}

fn copy(from: impl Read, to: &Path, allowance: &mut u64) -> io::Result<()> {
    let mut from = BufReader::with_capacity(1 << 17, from.take(*allowance));
    *allowance -= io::copy(&mut from, &mut File::create(to)?)?;
    match *allowance {
        0 => {
            Err(io::Error::other(format!("it grows past the limit of {MAX_GROWTH} times its size")))
        }
        _ => Ok(()),
    }
}
