//! Writes ftrace's pages as a `trace.dat` of version 6, with what is needed to decode and place them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};

const DATE_OPTION: u16 = 1;
const UNAME_OPTION: u16 = 5;

fn with_size(content: &[u8]) -> Vec<u8> {
    [&(content.len() as u64).to_ne_bytes(), content].concat()
}

fn count(count: usize) -> [u8; 4] {
    (count as u32).to_ne_bytes()
}

/// Some of these files answer only the first read, so that must be a large one.
fn read_at_once(path: &Path) -> io::Result<Vec<u8>> {
    io::BufReader::with_capacity(64 << 10, File::open(path)?).bytes().collect()
}

/// Of one event, or of all in a system, each with its size, after their count.
fn formats(events: &Path) -> Vec<u8> {
    let members = fs::read_dir(events).into_iter().flatten().flatten().map(|member| member.path());
    let all =
        members.chain([events.into()]).filter_map(|event| read_at_once(&event.join("format")).ok());
    let all: Vec<_> = all.map(|format| with_size(&format)).collect();
    [&count(all.len())[..], &all.concat()].concat()
}

/// From the narrowest of a few readings, in case one is interrupted.
fn wall_minus_monotonic() -> io::Result<Duration> {
    let monotonic = || clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
    let read = |_| {
        let (before, wall, after) =
            (monotonic()?, UNIX_EPOCH.elapsed().unwrap_or_default(), monotonic()?);
        Ok((after - before, wall.saturating_sub((before + after) / 2)))
    };
    Ok((0..5).map(read).collect::<io::Result<Vec<_>>>()?.into_iter().min().unwrap_or_default().1)
}

/// `events` are paths under the instance's `events`, and `pages` has each CPU's.
pub fn write(
    path: &Path,
    instance: &Path,
    events: &[&str],
    mut pages: Vec<Option<File>>,
) -> io::Result<()> {
    let (page_size, directory) = (rustix::param::page_size(), instance.join("events"));
    let mut head = b"\x17\x08\x44tracing6\0".to_vec();
    head.extend(
        [u8::from(cfg!(target_endian = "big")), size_of::<usize>() as u8]
            .into_iter()
            .chain(count(page_size)),
    );
    for name in ["header_page", "header_event"] {
        head.extend(
            [name.as_bytes(), b"\0", &with_size(&read_at_once(&directory.join(name))?)].concat(),
        );
    }
    head.extend(formats(&directory.join("ftrace/print")).into_iter().chain(count(events.len())));
    for event in events {
        let system = event.split('/').next().unwrap_or_default();
        head.extend([system.as_bytes(), b"\0", &formats(&directory.join(event))].concat());
    }
    // No kernel symbols, printk formats or process names.
    head.extend([&[0; 16][..], &count(pages.len()), b"options  \0"].concat());
    let system = rustix::system::uname();
    let uname = [system.sysname(), system.nodename(), system.release(), system.machine()]
        .map(|part| part.to_string_lossy())
        .join(" ");
    for (option, text) in [
        (UNAME_OPTION, uname),
        (DATE_OPTION, format!("{:#x}", wall_minus_monotonic()?.as_micros())),
    ] {
        head.extend(
            [&option.to_ne_bytes()[..], &count(text.len() + 1), text.as_bytes(), b"\0"].concat(),
        );
    }
    head.extend(b"\0\0flyrecord\0");
    let start = (head.len() + 16 * pages.len()).next_multiple_of(page_size);
    let mut offset = start as u64;
    for file in &mut pages {
        let size = file.as_mut().map_or(Ok(0), Seek::stream_position)?;
        head.extend([offset, size].map(u64::to_ne_bytes).as_flattened());
        offset += size;
    }
    head.resize(start, 0);
    let mut output = File::create(path)?;
    output.write_all(&head)?;
    pages.into_iter().flatten().try_for_each(|mut file| {
        file.rewind().and_then(|()| io::copy(&mut file, &mut output)).map(drop)
    })
}
