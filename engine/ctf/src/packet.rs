//! Finds the packets of a data file from their headers.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::columns::Columns;
use crate::cursor::Cursor;
use crate::error::{Damage, Error};
use crate::plan::{StreamPlan, TracePlan};
use crate::trace::Trace;

const MAGIC: u64 = 0xC1FC_1FC1;
const MAX_PACKET_BITS: u64 = 8 << 30;

/// Most headers fit the first size; the second is the limit.
const HEADER_READ_BYTES: [u64; 2] = [256, 1 << 20];

/// Whether a file that starts with `head` has the magic number of a data stream.
pub fn is_stream(head: &[u8]) -> bool {
    let magic = MAGIC as u32;
    head.starts_with(&magic.to_le_bytes()) || head.starts_with(&magic.to_be_bytes())
}

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    pub offset: u64,
    /// 0 if only its header is there.
    pub size_bytes: u64,
    pub content_bits: u64,
    pub begin_cycles: Option<u64>,
    pub begin: Option<i64>,
    pub end: Option<i64>,
    pub sequence: Option<u64>,
    /// A running total.
    pub discarded: u64,
    pub stream_class: usize,
    pub instance: Option<u64>,
    pub cpu: Option<u32>,
}

/// Why the end of a data file was left unread.
#[derive(Debug)]
pub struct Problem {
    /// Whether the file ends inside a packet. Otherwise a packet's header is damaged.
    pub is_truncation: bool,
    /// What is wrong, and where.
    pub message: String,
}

/// The whole packets of one data file.
#[derive(Debug)]
pub struct StreamFile {
    pub(crate) trace: Arc<Trace>,
    pub(crate) path: PathBuf,
    pub(crate) packets: Vec<Packet>,
    problem: Option<Problem>,
}

impl StreamFile {
    /// Reads the packet headers of a file beside `trace`'s metadata.
    ///
    /// Returns `None` for a file that is not a data stream at all.
    pub fn index(trace: &Arc<Trace>, path: &Path) -> Result<Option<Self>, Error> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        let size = file.metadata().map_err(Error::io(path))?.len();
        let mut cursor = Cursor::new();
        let mut packets: Vec<Packet> = Vec::new();
        let mut problem = None;
        let mut offset = 0;
        while offset < size && problem.is_none() {
            let left = size - offset;
            let mut packet = Err(Damage::Overrun);
            for bytes in HEADER_READ_BYTES {
                if matches!(packet, Err(Damage::Overrun)) {
                    let buffer = cursor.load(bytes.min(left) * 8, trace.plan.registers);
                    read_at(&mut file, offset, buffer).map_err(Error::io(path))?;
                    packet = describe(&mut cursor, &trace.plan, offset, left);
                }
            }
            match packet {
                Ok(packet) if packet.size_bytes <= left => {
                    offset += packet.size_bytes;
                    packets.push(packet);
                }
                Err(Damage::BadMagic) if offset == 0 => return Ok(None),
                cut @ (Ok(_) | Err(Damage::Overrun)) => {
                    // Its header still tells whose events are missing, and since when.
                    let (content_bits, size_bytes) = (cursor.position(), 0);
                    packets.extend(cut.map(|packet| {
                        let discarded = packets.last().map_or(0, |before| before.discarded);
                        Packet { content_bits, size_bytes, end: packet.begin, discarded, ..packet }
                    }));
                    let message = format!(
                        "the file is truncated, {left} bytes into the packet at byte {offset}"
                    );
                    problem = Some(Problem { is_truncation: true, message });
                }
                Err(damage) => {
                    let message = format!("the packet at byte {offset} is damaged: {damage}");
                    problem = Some(Problem { is_truncation: false, message });
                }
            }
        }
        Ok(Some(Self { trace: Arc::clone(trace), path: path.to_owned(), packets, problem }))
    }

    /// How many whole packets the file has.
    pub fn packet_count(&self) -> usize {
        self.packets.iter().filter(|packet| packet.size_bytes > 0).count()
    }

    /// Why the file's end was left unread, if it was.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }
}

pub(crate) fn read_at(file: &mut File, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}

/// Decodes a packet's header and context, and returns the position of its stream class.
pub(crate) fn read_header(cursor: &mut Cursor, plan: &TracePlan) -> Result<usize, Damage> {
    let mut no_columns = Columns::default();
    if let Some(magic) = plan.magic {
        cursor.registers[magic] = MAGIC;
    }
    // A short file with the wrong magic number is foreign, not truncated.
    let header = cursor.decode(&plan.packet_header, &mut no_columns);
    if plan.magic.is_some_and(|magic| cursor.registers[magic] != MAGIC) {
        return Err(Damage::BadMagic);
    }
    header?;
    let id = plan.stream_id.map(|register| cursor.registers[register]);
    let class = plan.streams.iter().position(|stream| id.is_none_or(|id| stream.id == id));
    let class = class.ok_or(Damage::NoSuchStream)?;
    cursor.decode(&plan.streams[class].packet_context, &mut no_columns)?;
    Ok(class)
}

fn describe(
    cursor: &mut Cursor,
    plan: &TracePlan,
    offset: u64,
    bytes_left: u64,
) -> Result<Packet, Damage> {
    let stream_class = read_header(cursor, plan)?;
    let StreamPlan { packet_fields: fields, clock, .. } = &plan.streams[stream_class];
    let value = |register: Option<usize>| register.map(|register| cursor.registers[register]);
    let content = value(fields.content_size);
    let size_bits = value(fields.packet_size).or(content).unwrap_or(bytes_left.saturating_mul(8));
    let content_bits = content.unwrap_or(size_bits);
    if size_bits == 0 || content_bits > size_bits || content_bits < cursor.position() {
        return Err(Damage::BadSize);
    }
    if content_bits > MAX_PACKET_BITS {
        return Err(Damage::TooLarge);
    }
    let begin_cycles = value(fields.begin);
    // A tracer that crashed leaves the end of its last packet unset.
    let end_cycles = value(fields.end).filter(|&end| end < u64::MAX && Some(end) >= begin_cycles);
    Ok(Packet {
        offset,
        size_bytes: size_bits.div_ceil(8),
        content_bits,
        begin_cycles,
        begin: begin_cycles.map(|cycles| clock.instant(cycles)),
        end: end_cycles.map(|cycles| clock.instant(cycles)),
        sequence: value(fields.sequence),
        discarded: value(fields.discarded.map(|(register, _)| register)).unwrap_or(0),
        stream_class,
        instance: value(plan.stream_instance),
        cpu: value(fields.cpu).and_then(|cpu| u32::try_from(cpu).ok()),
    })
}
