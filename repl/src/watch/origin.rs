//! Where logs and counters are fetched from, and the fetching.

use std::error::Error as _;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::read::MultiGzDecoder;
use reqwest::header::RANGE;
use reqwest::{Client, StatusCode, Url};

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone)]
pub enum Origin {
    Path(PathBuf),
    Url(Url),
    /// A URL that is asked for a period.
    Query(String),
}

/// A source's bytes, from `offset` to its end.
pub struct Content {
    pub file: File,
    pub offset: u64,
}

impl Origin {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("http" | "https", _)) => {
                let url = Url::parse(text).map_err(|error| error.to_string())?;
                Ok(if text.contains("{start}") { Self::Query(text.into()) } else { Self::Url(url) })
            }
            Some(_) => Err("it must be a file, a directory, or an http:// or https:// URL".into()),
            None => std::path::absolute(text).map(Self::Path).map_err(|error| error.to_string()),
        }
    }

    /// Its file's name, and a digest that tells it from others. A new password changes neither.
    pub fn key(&self) -> String {
        let shown = self.to_string();
        let query = self.url().and_then(|url| url.query().map(str::to_owned)).unwrap_or_default();
        let digest = twox_hash::XxHash64::oneshot(0, (shown.clone() + &query).as_bytes());
        let name = shown.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let name: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c))
            .take(60)
            .collect();
        format!("{:08x}-{name}", digest >> 32)
    }

    fn url(&self) -> Option<Url> {
        match self {
            Self::Path(_) => None,
            Self::Url(url) => Some(url.clone()),
            Self::Query(text) => text.parse().ok(),
        }
    }
}

/// Without the parts of a URL that can hold secrets.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.url()) {
            (Self::Path(path), _) => path.display().fmt(f),
            (_, url) => url.iter().try_for_each(|url| {
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path())
            }),
        }
    }
}

impl Content {
    /// Rotation may have compressed it.
    fn whole(mut file: File) -> io::Result<Self> {
        let mut magic = [0; 2];
        file.rewind()?;
        if file.read_exact(&mut magic).is_ok() && magic == [0x1f, 0x8b] {
            let mut plain = tempfile::tempfile()?;
            file.rewind()?;
            io::copy(&mut MultiGzDecoder::new(file), &mut plain)?;
            file = plain;
        }
        Ok(Self { file, offset: 0 })
    }

    pub fn of_path(path: &Path) -> io::Result<Self> {
        Self::whole(File::open(path)?)
    }

    /// From `offset` if the server can do that, and else whole. `None` if there is no such file.
    pub async fn of_url(url: &str, offset: u64) -> io::Result<Option<Self>> {
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            io::Error::other(root.map_or(error.to_string(), ToString::to_string))
        };
        let client = Client::builder()
            .connect_timeout(TIMEOUT)
            .read_timeout(TIMEOUT)
            .build()
            .map_err(failed)?;
        let request = if offset > 0 {
            client.get(url).header(RANGE, format!("bytes={offset}-"))
        } else {
            client.get(url)
        };
        let (mut response, mut file) =
            (request.send().await.map_err(failed)?, tempfile::tempfile()?);
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => {
                return Ok(Some(Self { file, offset }));
            }
            status if !status.is_success() => {
                return Err(io::Error::other(format!("the server answered {status}")));
            }
            _ => {}
        }
        while let Some(bytes) = response.chunk().await.map_err(failed)? {
            file.write_all(&bytes)?;
        }
        if response.status() == StatusCode::PARTIAL_CONTENT {
            Ok(Some(Self { file, offset }))
        } else {
            Self::whole(file).map(Some)
        }
    }

    /// As many of these bytes of the source as it has.
    pub fn read(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut file) = (Vec::new(), &self.file);
        if let Some(start) = start.checked_sub(self.offset) {
            file.seek(io::SeekFrom::Start(start))?;
            file.take(length as u64).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }
}

/// Whether rotation could have given `current` this name: `app.log.1`, `app.log-20240317.gz` or `app-2024-03-17.log`.
fn is_rotated(name: &str, current: &str) -> bool {
    let (stem, extension) = current.split_at(current.rfind('.').unwrap_or(current.len()));
    let name = name.trim_end_matches(".gz");
    // `worker-2.log` is another worker's, and not an old `worker.log`.
    let is_dated =
        |it: &&str| it.starts_with('.') || it.bytes().filter(u8::is_ascii_digit).count() >= 6;
    let inside = || name.strip_prefix(stem)?.strip_suffix(extension).filter(is_dated);
    let added = name.strip_prefix(current).or_else(inside);
    added.is_some_and(|it| {
        it.starts_with(['.', '-', '_'])
            && (it == ".old" || !it.contains(|c: char| c.is_alphabetic() && c != 'T'))
    })
}

/// The files of a directory, or what rotation made of a file, each with its size and time. The oldest are first.
pub fn related_files(path: &Path) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
    let current = path.file_name().filter(|_| !path.is_dir()).map(|name| name.to_string_lossy());
    let directory = path.parent().filter(|_| current.is_some()).unwrap_or(path);
    let describe = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_related =
            current.as_ref().map_or(!name.starts_with('.'), |current| is_rotated(&name, current));
        let file = fs::metadata(entry.path()).ok().filter(|file| is_related && file.is_file())?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(directory)?.flatten().filter_map(describe).collect();
    files.sort();
    Ok(files)
}
