//! The parts of a `trace.dat` file that say what its pages hold, and where they are.

use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use rustc_hash::FxHashMap;

use crate::readers::tracepoints::layout::{EventFormat, Order};
use crate::record::Cpu;

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const MAX_BLOCK_BYTES: u64 = 256 << 20;

/// The numbers of options, and of version 7's sections.
mod id {
    pub const DONE: u64 = 0;
    pub const BUFFER: u64 = 3;
    pub const UNAME: u64 = 5;
    pub const HEADER_INFO: u64 = 16;
    pub const FTRACE_EVENTS: u64 = 17;
    pub const EVENT_FORMATS: u64 = 18;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Zstd,
    Zlib,
}

pub struct Reader<R> {
    pub input: R,
    pub order: Order,
}

impl<R: BufRead> Reader<R> {
    pub fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        if count > MAX_BLOCK_BYTES {
            return Err(io::Error::other("a block is larger than the limit of 256 MiB"));
        }
        let mut bytes = Vec::new();
        match self.input.by_ref().take(count).read_to_end(&mut bytes)? as u64 == count {
            true => Ok(bytes),
            false => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is truncated")),
        }
    }

    pub fn number(&mut self, size: usize) -> io::Result<u64> {
        let bytes = self.bytes(size as u64)?;
        Ok(self.order.number(&bytes, 0, size).unwrap_or(0))
    }

    fn string(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(4096).read_until(0, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
    }

    /// Bytes that follow their length, itself of `size` bytes.
    fn sized(&mut self, size: usize) -> io::Result<Vec<u8>> {
        let count = self.number(size)?;
        self.bytes(count)
    }

    fn format(&mut self) -> io::Result<EventFormat> {
        Ok(EventFormat::parse(&String::from_utf8_lossy(&self.sized(8)?)))
    }

    pub fn compressed(&mut self, compression: Compression) -> io::Result<Vec<u8>> {
        let (packed, size) = (self.number(4)?, self.number(4)?);
        let packed = self.bytes(packed)?;
        let input: Box<dyn Read> = match compression {
            Compression::Zstd => Box::new(zstd::Decoder::new(&packed[..])?),
            Compression::Zlib => Box::new(flate2::read::ZlibDecoder::new(&packed[..])),
        };
        Reader { input: BufReader::new(input), order: self.order }.bytes(size)
    }
}

/// One CPU's pages.
pub struct CpuData {
    pub cpu: Cpu,
    pub offset: u64,
    pub size: u64,
    pub compression: Option<Compression>,
}

pub struct Header {
    pub order: Order,
    pub page_size: usize,
    /// The layout of a page's own header.
    pub page: EventFormat,
    pub formats: FxHashMap<u64, EventFormat>,
    /// System, host, release and machine.
    pub uname: Vec<String>,
    pub cpus: Vec<CpuData>,
    /// The buffers of tracing instances that are not read.
    pub other_buffers: u64,
}

impl Header {
    pub fn read(input: impl BufRead + Seek) -> io::Result<Self> {
        let mut file = Reader { input, order: Order { is_big: false } };
        file.bytes(MAGIC.len() as u64)?;
        let version = file.string()?;
        file.order.is_big = file.bytes(2)?[0] == 1;
        let page_size = file.number(4)? as usize;
        if !(64..=16 << 20).contains(&page_size) {
            return Err(io::Error::other(format!("its page size, {page_size}, is impossible")));
        }
        let (page, formats, uname, cpus) = Default::default();
        let mut header =
            Self { order: file.order, page_size, page, formats, uname, cpus, other_buffers: 0 };
        match version.as_str() {
            "6" => header.read_version_6(&mut file)?,
            "7" => header.read_version_7(&mut file)?,
            other => {
                return Err(io::Error::other(format!(
                    "it is of version {other}; `trace-cmd convert --file-version 7` may help"
                )));
            }
        }
        Ok(header)
    }

    fn read_part(&mut self, part: u64, file: &mut Reader<impl BufRead>) -> io::Result<()> {
        if part == id::HEADER_INFO {
            file.string()?;
            self.page = file.format()?;
            return file.string().and_then(|_| file.sized(8)).map(drop);
        }
        for _ in 0..if part == id::EVENT_FORMATS { file.number(4)? } else { 1 } {
            if part == id::EVENT_FORMATS {
                file.string()?;
            }
            for _ in 0..file.number(4)? {
                let format = file.format()?;
                self.formats.insert(format.id, format);
            }
        }
        Ok(())
    }

    fn read_uname(&mut self, data: &[u8]) {
        self.uname = String::from_utf8_lossy(data)
            .trim_end_matches('\0')
            .split(' ')
            .map(str::to_owned)
            .collect();
    }

    fn read_version_6(&mut self, file: &mut Reader<impl BufRead>) -> io::Result<()> {
        [id::HEADER_INFO, id::FTRACE_EVENTS, id::EVENT_FORMATS]
            .into_iter()
            .try_for_each(|part| self.read_part(part, file))?;
        // Kernel symbols, printk formats and process names.
        [4, 4, 8].into_iter().try_for_each(|size| file.sized(size).map(drop))?;
        let cpus = file.number(4)?;
        let mut tag = file.string()?;
        if tag.starts_with("options") {
            while let option @ 1.. = file.number(2)? {
                let data = file.sized(4)?;
                self.other_buffers += u64::from(option == id::BUFFER);
                if option == id::UNAME {
                    self.read_uname(&data);
                }
            }
            tag = file.string()?;
        }
        if tag != "flyrecord" {
            return Err(io::Error::other("it holds a latency tracer's text, not events"));
        }
        for cpu in (0..=u16::MAX).take(cpus as usize) {
            self.cpus.push(CpuData {
                cpu: Cpu(cpu),
                offset: file.number(8)?,
                size: file.number(8)?,
                compression: None,
            });
        }
        Ok(())
    }

    fn read_version_7(&mut self, file: &mut Reader<impl BufRead + Seek>) -> io::Result<()> {
        let compression = match file.string()?.as_str() {
            "zstd" => Some(Compression::Zstd),
            "zlib" => Some(Compression::Zlib),
            "none" => None,
            other => {
                return Err(io::Error::other(format!(
                    "its compression, {other}, is not supported"
                )));
            }
        };
        file.string()?;
        let (mut next, order) = (file.number(8)?, self.order);
        let in_memory = |bytes: Vec<u8>| Reader { input: Cursor::new(bytes), order };
        let mut section = |offset: u64, with_content: bool| -> io::Result<_> {
            file.input.seek(SeekFrom::Start(offset.saturating_add(2)))?;
            let (flags, _, size) = (file.number(2)?, file.number(4)?, file.number(8)?);
            let compression = compression.filter(|_| flags & 1 == 1);
            let content = match compression {
                _ if !with_content => Vec::new(),
                Some(compression) => file.compressed(compression)?,
                None => file.bytes(size)?,
            };
            Ok((compression, in_memory(content)))
        };
        while next != 0 {
            let (here, (_, mut options)) = (next, section(next, true)?);
            while next == here {
                let (option, mut data) = (options.number(2)?, in_memory(options.sized(4)?));
                match option {
                    // Only going forwards cannot loop.
                    id::DONE => {
                        next = Some(data.number(8)?).filter(|&offset| offset > here).unwrap_or(0)
                    }
                    id::UNAME => self.read_uname(data.input.get_ref()),
                    id::HEADER_INFO | id::FTRACE_EVENTS | id::EVENT_FORMATS => {
                        self.read_part(option, &mut section(data.number(8)?, true)?.1)?;
                    }
                    id::BUFFER if self.cpus.iter().any(|cpu| cpu.size > 0) => {
                        self.other_buffers += 1
                    }
                    id::BUFFER => {
                        let (compression, _) = section(data.number(8)?, false)?;
                        let (_name, _clock) = (data.string()?, data.string()?);
                        self.page_size = (data.number(4)? as usize).clamp(64, 16 << 20);
                        for _ in 0..data.number(4)? {
                            let cpu = Cpu(data.number(4)? as u16);
                            self.cpus.push(CpuData {
                                cpu,
                                offset: data.number(8)?,
                                size: data.number(8)?,
                                compression,
                            });
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
