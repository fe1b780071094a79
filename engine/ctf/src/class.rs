//! What metadata declares, free of the syntax that declared it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

/// What a field of a header means to the decoder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Magic,
    StreamClass,
    StreamInstance,
    PacketSize,
    ContentSize,
    /// In a packet's context, the time at which it begins.
    Timestamp,
    PacketEnd,
    Sequence,
    Discarded,
    EventClass,
}

/// CTF 1.8 gives meaning to names, where CTF 2 states it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    One,
    Two,
}

/// The paths by which fields refer to the parts of a packet and of an event.
pub mod scopes {
    pub const PACKET_HEADER: &str = "trace.packet.header";
    pub const PACKET_CONTEXT: &str = "stream.packet.context";
    pub const EVENT_HEADER: &str = "stream.event.header";
    pub const STREAM_CONTEXT: &str = "stream.event.context";
    pub const EVENT_CONTEXT: &str = "event.context";
    pub const PAYLOAD: &str = "event.fields";
}

pub const MAX_NESTING: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Integer {
    pub bits: u32,
    /// LEB128, of at most `bits` bits.
    pub is_variable: bool,
    pub role: Option<Role>,
    pub align: u32,
    pub signed: bool,
    /// `None` is the trace's own order.
    pub order: Option<ByteOrder>,
    pub hexadecimal: bool,
    pub is_character: bool,
    pub clock: Option<String>,
}

pub type Labels = Arc<[(String, RangeInclusive<i128>)]>;
pub type Ranges = Vec<RangeInclusive<i128>>;
pub type Members = Vec<(String, Arc<FieldClass>)>;

#[derive(Debug, Clone)]
pub enum Length {
    Fixed(u64),
    /// The path of the field that holds it. Each leading dot is a step outwards.
    Field(String),
}

#[derive(Debug, Clone, Copy)]
pub struct WideEncoding {
    pub unit_bytes: usize,
    pub order: ByteOrder,
}

#[derive(Debug, Clone)]
pub enum Kind {
    Integer(Integer),
    Enum(Integer, Labels),
    Float(Integer),
    String,
    /// Text in UTF-16 or UTF-32, ended by a zero or of a length in bytes.
    WideString(Option<Length>, WideEncoding),
    Struct(Members),
    Variant {
        tag: Option<String>,
        options: Members,
        /// What selects each option, unless the tag's labels name them.
        ranges: Option<Vec<Ranges>>,
    },
    Array(Length, Arc<FieldClass>),
}

/// A field's type. Alignment and depth are kept because types share their parts, so that
/// walking them again could take exponential time.
#[derive(Debug, Clone)]
pub struct FieldClass {
    pub kind: Kind,
    pub align: u32,
    pub depth: usize,
}

impl FieldClass {
    pub fn new(kind: Kind) -> Self {
        let deepest = |members: &Members| members.iter().map(|(_, m)| m.depth).max().unwrap_or(0);
        let (align, below) = match &kind {
            Kind::Integer(int) | Kind::Enum(int, _) | Kind::Float(int) => (int.align, 0),
            Kind::String | Kind::WideString(..) => (8, 0),
            Kind::Struct(members) => {
                (members.iter().map(|(_, m)| m.align).max().unwrap_or(1), deepest(members))
            }
            Kind::Variant { options, .. } => (1, deepest(options)),
            Kind::Array(_, element) => (element.align, element.depth),
        };
        Self { kind, align, depth: below + 1 }
    }
}

/// The clock that stamps a trace's events.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Clock {
    pub(crate) name: String,
    /// Equal for all LTTng traces of one boot.
    pub uuid: Option<String>,
    pub(crate) frequency: u64,
    /// Nanoseconds from the Unix epoch to the clock's zero; `None` if they overflow.
    pub offset_ns: Option<i64>,
}

impl Clock {
    pub(crate) const GIGAHERTZ: u64 = 1_000_000_000;

    /// Sets the time from the epoch to the clock's zero.
    pub(crate) fn with_offset(self, seconds: i128, cycles: i128) -> Self {
        let second = i128::from(Self::GIGAHERTZ);
        let offset = seconds * second + cycles * second / i128::from(self.frequency);
        Self { offset_ns: i64::try_from(offset).ok(), ..self }
    }

    /// Nanoseconds since the clock's origin.
    #[inline]
    pub(crate) fn instant(&self, cycles: u64) -> i64 {
        let elapsed = if self.frequency == Self::GIGAHERTZ {
            u128::from(cycles)
        } else {
            u128::from(cycles) * u128::from(Self::GIGAHERTZ) / u128::from(self.frequency)
        };
        i64::try_from(elapsed).unwrap_or(i64::MAX).saturating_add(self.offset_ns.unwrap_or(0))
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self { name: String::new(), uuid: None, frequency: Self::GIGAHERTZ, offset_ns: Some(0) }
    }
}

#[derive(Debug, Default)]
pub struct StreamClass {
    pub id: u64,
    pub clock: Option<String>,
    pub packet_context: Option<Arc<FieldClass>>,
    pub event_header: Option<Arc<FieldClass>>,
    pub event_context: Option<Arc<FieldClass>>,
}

#[derive(Debug, Default)]
pub struct EventClass {
    pub id: u64,
    pub stream_id: Option<u64>,
    pub name: String,
    pub context: Option<Arc<FieldClass>>,
    pub payload: Option<Arc<FieldClass>>,
}

#[derive(Debug, Default)]
pub struct TraceClass {
    pub version: Version,
    pub order: Option<ByteOrder>,
    pub uuid: Option<String>,
    pub packet_header: Option<Arc<FieldClass>>,
    pub environment: BTreeMap<String, String>,
    pub clocks: Vec<Clock>,
    pub streams: Vec<StreamClass>,
    pub events: Vec<EventClass>,
}
