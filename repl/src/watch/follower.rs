//! Copies what is new in one source to the archive, once, whatever stops and rotates meanwhile.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::origin::{Content, Origin, related_files};
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::files;

const MAX_STREAMS: usize = 512;
/// `URL.1` and so on.
const MAX_ROTATED_URLS: usize = 9;
/// Old data goes a piece at a time.
const PIECES_PER_WINDOW: u32 = 8;

/// The file in the archive that a stream is being copied to.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Piece {
    number: u64,
    begun: SystemTime,
    /// More than this was written by a run that was killed, and will be fetched again.
    bytes: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// The one that was last seen is last.
    streams: Vec<(Stream, Option<Piece>)>,
    pieces: u64,
    taken_bytes: u64,
    /// The time and the size of each file when it was last read.
    files: BTreeMap<String, (SystemTime, u64)>,
    /// In epoch seconds, the end of the last period that was asked for.
    asked_until: Option<u64>,
    last_document: Option<u64>,
}

pub struct Follower {
    origin: Origin,
    key: String,
    window: Duration,
    directory: PathBuf,
    progress_file: PathBuf,
    progress: Progress,
}

impl Follower {
    pub fn open(origin: Origin, archive: &Archive, window: Duration) -> Result<Self> {
        let key = origin.key();
        let progress_file = archive.progress(&key);
        Ok(Self {
            progress: files::load_json(&progress_file)?,
            progress_file,
            directory: archive.fetched(),
            origin,
            key,
            window,
        })
    }

    pub fn taken_bytes(&self) -> u64 {
        self.progress.taken_bytes
    }

    pub async fn fetch(&mut self) -> Result<()> {
        self.drop_old_pieces();
        let fetched = match self.origin.clone() {
            Origin::Path(path) => self.fetch_files(&path),
            Origin::Url(url) => self.fetch_url(url).await,
            Origin::Query(url) => self.fetch_period(&url).await,
        };
        files::save_json(&self.progress_file, &self.progress)?;
        fetched.map_err(|cause| Error::Message(format!("cannot fetch {}: {cause}", self.origin)))
    }

    fn is_old(&self, time: SystemTime) -> bool {
        time.elapsed().is_ok_and(|age| age > self.window)
    }

    /// With what a killed run wrote and did not record. Those of sources that are no longer watched go in time too.
    fn drop_old_pieces(&self) {
        for piece in self.progress.streams.iter().filter_map(|(_, piece)| *piece) {
            let path = self.path_of(&piece);
            if path.metadata().is_ok_and(|file| file.len() > piece.bytes) {
                let _ = File::options()
                    .write(true)
                    .open(path)
                    .and_then(|file| file.set_len(piece.bytes));
            }
        }
        for file in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            let number = file
                .file_name()
                .to_str()
                .and_then(|name| name.strip_suffix(&self.key)?.strip_suffix('-')?.parse().ok());
            let is_unrecorded = number.is_some_and(|number: u64| number > self.progress.pieces);
            if is_unrecorded
                || file.metadata().and_then(|it| it.modified()).is_ok_and(|time| self.is_old(time))
            {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    fn fetch_files(&mut self, path: &Path) -> io::Result<()> {
        let (related, mut problem) = (related_files(path)?, Ok(()));
        let name = |file: &Path| file.to_string_lossy().into_owned();
        self.progress
            .files
            .retain(|known, _| related.iter().any(|(.., file)| name(file) == *known));
        for (time, size, file) in related {
            if self.progress.files.get(&name(&file)) != Some(&(time, size)) && !self.is_old(time) {
                match Content::of_path(&file).and_then(|content| self.take_rotated(&content)) {
                    Ok(_) => _ = self.progress.files.insert(name(&file), (time, size)),
                    // It may be halfway through being compressed, and must not hold up the others.
                    Err(cause) => {
                        problem = Err(io::Error::other(format!("{}: {cause}", file.display())))
                    }
                }
            }
        }
        if !path.is_dir() {
            self.take_current(&Content::of_path(path)?)?;
        }
        problem
    }

    async fn fetch_url(&mut self, url: reqwest::Url) -> io::Result<()> {
        let offset = self.progress.streams.last().map_or(0, |(stream, _)| stream.resumes_at());
        let mut content = found(Content::of_url(url.as_str(), offset).await?)?;
        if self.progress.streams.is_empty() || self.find(|stream| stream.continues_in(&content))? {
            return self.take_current(&content);
        }
        if content.offset > 0 {
            content = found(Content::of_url(url.as_str(), 0).await?)?;
        }
        let rotated = match self.resumes_in(&content)? {
            true => Ok(()),
            false => self.fetch_rotated(&url, &content).await,
        };
        self.take_current(&content).and(rotated)
    }

    /// The rest of the last file, and any after it, may be there under rotation's names.
    async fn fetch_rotated(&mut self, url: &reqwest::Url, current: &Content) -> io::Result<()> {
        for number in 1..=MAX_ROTATED_URLS {
            let named = |extension| {
                let mut rotated = url.clone();
                rotated.set_path(&format!("{}.{number}{extension}", url.path()));
                rotated
            };
            let content = match Content::of_url(named("").as_str(), 0).await? {
                None => Content::of_url(named(".gz").as_str(), 0).await?,
                plain => plain,
            };
            let Some(content) = content else { break };
            // A page that is there under every name is no rotated log.
            let is_same = content.read(0, 64 << 10)? == current.read(0, 64 << 10)?;
            if is_same || self.take_rotated(&content)? {
                break;
            }
        }
        Ok(())
    }

    async fn fetch_period(&mut self, url: &str) -> io::Result<()> {
        let end = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let start = end
            .saturating_sub(self.window.as_secs())
            .max(self.progress.asked_until.unwrap_or(0))
            .min(end);
        let url = url.replace("{start}", &start.to_string()).replace("{end}", &end.to_string());
        self.take_document(&found(Content::of_url(&url, 0).await?)?)?;
        self.progress.asked_until = Some(end);
        Ok(())
    }

    /// Makes the stream that passes the test the last.
    fn find(&mut self, test: impl Fn(&Stream) -> io::Result<bool>) -> io::Result<bool> {
        let streams = &mut self.progress.streams;
        for at in (0..streams.len()).rev() {
            if test(&streams[at].0)? {
                streams[at..].rotate_left(1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether it had been seen before.
    fn take_rotated(&mut self, content: &Content) -> io::Result<bool> {
        if is_document(content)? {
            return self.take_document(content).map(|()| false);
        }
        let is_known = self.find(|stream| stream.continues_in(content))?;
        if !is_known && self.find(|stream| stream.has_all_of(content))? {
            return Ok(true);
        }
        self.take_lines(content, is_known).map(|()| is_known)
    }

    fn take_current(&mut self, content: &Content) -> io::Result<()> {
        if is_document(content)? {
            return self.take_document(content);
        }
        let is_known = self.resumes_in(content)?;
        self.take_lines(content, is_known)
    }

    /// Whether a stream goes on in this content. If so, it is now the last.
    fn resumes_in(&mut self, content: &Content) -> io::Result<bool> {
        if self.find(|stream| stream.continues_in(content))? {
            return Ok(true);
        }
        self.progress.streams.last_mut().map_or(Ok(false), |(stream, _)| stream.relocate(content))
    }

    fn take_lines(&mut self, content: &Content, is_known: bool) -> io::Result<()> {
        let mut current =
            self.progress.streams.last().filter(|_| is_known).cloned().unwrap_or_default();
        let mut is_listed = is_known;
        loop {
            let (stream, piece) = &mut current;
            let (header, lines) = (stream.header().to_vec(), stream.take(content)?);
            if lines.is_empty() {
                return Ok(());
            }
            let is_open = |piece: &Piece| {
                piece.begun.elapsed().is_ok_and(|age| age < self.window / PIECES_PER_WINDOW)
            };
            *piece =
                Some(match piece.filter(is_open).filter(|piece| self.path_of(piece).exists()) {
                    Some(piece) => self.append(piece, &lines)?,
                    None => self.begin(&[header, lines].concat())?,
                });
            // Only what has been written counts as taken.
            let streams = &mut self.progress.streams;
            streams.truncate(streams.len() - usize::from(std::mem::replace(&mut is_listed, true)));
            streams.push(current.clone());
            streams.drain(..streams.len().saturating_sub(MAX_STREAMS));
        }
    }

    fn take_document(&mut self, content: &Content) -> io::Result<()> {
        let bytes = content.read(0, usize::MAX)?;
        let digest = Some(twox_hash::XxHash64::oneshot(0, &bytes));
        if digest != self.progress.last_document && !bytes.is_empty() {
            self.begin(&bytes)?;
            self.progress.last_document = digest;
        }
        Ok(())
    }

    fn path_of(&self, piece: &Piece) -> PathBuf {
        self.directory.join(format!("{:06}-{}", piece.number, self.key))
    }

    fn begin(&mut self, bytes: &[u8]) -> io::Result<Piece> {
        fs::create_dir_all(&self.directory)?;
        let piece = self.append(
            Piece { number: self.progress.pieces + 1, begun: SystemTime::now(), bytes: 0 },
            bytes,
        )?;
        self.progress.pieces = piece.number;
        Ok(piece)
    }

    fn append(&mut self, piece: Piece, bytes: &[u8]) -> io::Result<Piece> {
        let mut file =
            File::options().write(true).create(true).truncate(false).open(self.path_of(&piece))?;
        file.set_len(piece.bytes)?;
        file.seek(io::SeekFrom::End(0))?;
        file.write_all(bytes)?;
        file.sync_data()?;
        self.progress.taken_bytes += bytes.len() as u64;
        Ok(Piece { bytes: piece.bytes + bytes.len() as u64, ..piece })
    }
}

fn found(content: Option<Content>) -> io::Result<Content> {
    content.ok_or_else(|| io::Error::other("the server answered 404 Not Found"))
}

/// An answer of Prometheus is replaced, not added to.
fn is_document(content: &Content) -> io::Result<bool> {
    let start: Vec<_> =
        content.read(0, 64)?.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Ok(start.starts_with(br#"{"status":"success","data""#))
}
