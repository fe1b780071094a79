//! The used heap of a HotSpot JVM, from the file of counters that it keeps for `jstat`.

use std::path::PathBuf;

use procfs::process::{MMapPath, Process};

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];

/// Through the process's own root, so that it is found in a container too.
pub fn counters_file(process: &Process) -> Option<PathBuf> {
    process.maps().ok()?.into_iter().find_map(|map| {
        let MMapPath::Path(path) = map.pathname else { return None };
        let is_it = path.parent()?.file_name()?.to_str()?.starts_with("hsperfdata_");
        is_it.then(|| format!("/proc/{}/root{}", process.pid, path.display()).into())
    })
}

/// The sum of `sun.gc.generation.N.space.N.used`.
pub fn used_bytes(file: &[u8]) -> Option<u64> {
    let number = |at: usize| Some(u32::from_ne_bytes(*file.get(at..)?.first_chunk()?) as usize);
    let (mut entry, entries) = (number(24).filter(|_| file.starts_with(&MAGIC))?, number(28)?);
    let mut used = None::<u64>;
    for _ in 0..entries {
        let name = file.get(entry + number(entry + 4)?..)?.split(|&byte| byte == 0).next()?;
        if name.starts_with(b"sun.gc.generation.") && name.ends_with(b".used") {
            let value =
                u64::from_ne_bytes(*file.get(entry + number(entry + 16)?..)?.first_chunk()?);
            used = Some(used.unwrap_or(0).saturating_add(value));
        }
        entry += number(entry).filter(|&length| length > 0)?;
    }
    used
}
