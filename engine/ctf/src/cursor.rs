//! Runs decode plans over the bytes of one packet.

use crate::class::{ByteOrder, WideEncoding};
use crate::columns::Columns;
use crate::error::Damage;
use crate::plan::{Count, FixedField, FixedKind, FixedLayout, Number, Op, ShortHeader, Variant};

/// Spare bytes kept after the content, so that any integer is one wide load.
const PADDING: usize = 16;

/// Array elements in one event. Bit-sized elements would otherwise take 64 times their space.
const MAX_ELEMENTS: u64 = 1 << 26;

pub struct Cursor {
    bytes: Vec<u8>,
    /// In bits, like `end`.
    position: u64,
    end: u64,
    elements: u64,
    pub registers: Vec<u64>,
    pub event_id: u64,
    pub cycles: u64,
}

impl Cursor {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            position: 0,
            end: 0,
            elements: 0,
            registers: Vec::new(),
            event_id: 0,
            cycles: 0,
        }
    }

    /// Rewinds, and returns the buffer to fill with `bits` of content.
    pub fn load(&mut self, bits: u64, registers: usize) -> &mut [u8] {
        let len = bits.div_ceil(8) as usize;
        self.bytes.resize(len + PADDING, 0);
        self.registers.resize(registers, 0);
        (self.position, self.end) = (0, bits);
        &mut self.bytes[..len]
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.end
    }

    pub fn skip_to_end(&mut self) {
        self.position = self.end;
    }

    /// Decodes one header or one event's fields.
    #[inline]
    pub fn decode(&mut self, ops: &[Op], columns: &mut Columns) -> Result<(), Damage> {
        self.elements = 0;
        self.run(ops, columns)
    }

    /// Returns false, having read nothing, if the next header is not short or not whole.
    #[inline(always)]
    pub fn short_header(&mut self, header: &ShortHeader) -> bool {
        let start = aligned(self.position, header.align);
        let end = start + u64::from(header.id_bits + header.time_bits);
        let word = u64::from_le_bytes(window(&self.bytes, (start / 8) as usize));
        let id = word & ((1 << header.id_bits) - 1);
        if end > self.end || id >= header.ids {
            return false;
        }
        (self.position, self.event_id, self.registers[header.register]) = (end, id, id);
        self.advance_clock(word >> header.id_bits, header.time_bits);
        true
    }

    /// Passes over fields that [`Self::read_skipped`] can read later, and returns their first byte.
    #[inline(always)]
    pub fn skip(&mut self, align: u32, bits: u64) -> Option<u32> {
        let start = aligned(self.position, align);
        (self.position.is_multiple_of(8) && start + bits <= self.end).then(|| {
            self.position = start + bits;
            (start / 8) as u32
        })
    }

    pub fn read_skipped(&self, layout: &FixedLayout, starts: &[u32], columns: &mut Columns) {
        for &FixedField { offset, kind, slot } in &layout.fields {
            let places = starts.iter().map(|&start| start as usize + offset);
            match kind {
                FixedKind::Integer(Number { bits, signed, order, .. }) => {
                    let (words, spare) = (places.map(|at| window(&self.bytes, at)), 64 - bits);
                    let column = &mut columns.numbers[slot];
                    match order {
                        ByteOrder::Little => {
                            column.extend(words.map(|word| {
                                trimmed(u64::from_le_bytes(word) << spare, spare, signed)
                            }))
                        }
                        ByteOrder::Big => column.extend(
                            words.map(|word| trimmed(u64::from_be_bytes(word), spare, signed)),
                        ),
                    }
                }
                FixedKind::Characters(16) => {
                    columns.texts[slot].extend_short(places.map(|at| window(&self.bytes, at)))
                }
                FixedKind::Characters(count) => {
                    for text in places.map(|at| &self.bytes[at..at + count]) {
                        columns.texts[slot].push(&text[..memchr::memchr(0, text).unwrap_or(count)]);
                    }
                }
            }
        }
    }

    fn run(&mut self, ops: &[Op], columns: &mut Columns) -> Result<(), Damage> {
        for op in ops {
            match op {
                Op::Align(align) => self.align(*align),
                Op::Integer { number, register, slot } => {
                    let value = self.number(number)?;
                    self.registers[*register] = value;
                    if let Some(slot) = slot {
                        columns.numbers[*slot].push(value);
                    }
                }
                Op::EventId { number, register } => {
                    self.event_id = self.number(number)?;
                    self.registers[*register] = self.event_id;
                }
                Op::Timestamp { number } => {
                    let low = self.number(number)?;
                    self.advance_clock(low, number.bits);
                }
                Op::Float { number, slot } => {
                    let bits = match (self.number(number)?, number.bits) {
                        (bits, 32) => f64::from(f32::from_bits(bits as u32)).to_bits(),
                        (bits, _) => bits,
                    };
                    if let Some(slot) = slot {
                        columns.numbers[*slot].push(bits);
                    }
                }
                Op::String { slot } => {
                    self.align(8);
                    let rest = self.rest()?;
                    let len = memchr::memchr(0, rest).ok_or(Damage::Overrun)?;
                    if let Some(slot) = slot {
                        columns.texts[*slot].push(&rest[..len]);
                    }
                    self.position += (len as u64 + 1) * 8;
                }
                Op::Characters { count, slot } => {
                    let count = usize::try_from(self.count(*count)).unwrap_or(usize::MAX);
                    let text = self.rest()?.get(..count).ok_or(Damage::Overrun)?;
                    if let Some(slot) = slot {
                        let len = memchr::memchr(0, text).unwrap_or(count);
                        columns.texts[*slot].push(&text[..len]);
                    }
                    self.position += count as u64 * 8;
                }
                Op::WideString { bytes, encoding, slot } => {
                    let text = self.wide_string(*bytes, *encoding)?;
                    if let Some(slot) = slot {
                        columns.texts[*slot].push(text.as_bytes());
                    }
                }
                Op::Array { count, element, slot } => {
                    self.array(*count, element, *slot, columns)?
                }
                Op::Variant(variant) => self.variant(variant, columns)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn align(&mut self, align: u32) {
        self.position = aligned(self.position, align);
    }

    fn rest(&self) -> Result<&[u8], Damage> {
        self.bytes.get((self.position / 8) as usize..(self.end / 8) as usize).ok_or(Damage::Overrun)
    }

    fn count(&self, count: Count) -> u64 {
        match count {
            Count::Fixed(count) => count,
            Count::Register(register) => self.registers[register],
        }
    }

    #[inline(always)]
    fn number(&mut self, number: &Number) -> Result<u64, Damage> {
        self.align(number.align);
        if number.is_variable {
            return self.leb128(number.signed);
        }
        let start = self.position;
        self.position += u64::from(number.bits);
        if self.position > self.end {
            return Err(Damage::Overrun);
        }
        let (byte, skip) = ((start / 8) as usize, (start % 8) as u32);
        let window = self.bytes.get(byte..).and_then(<[u8]>::first_chunk::<PADDING>);
        let window = *window.ok_or(Damage::Overrun)?;
        let spare = 64 - number.bits;
        let top = match number.order {
            ByteOrder::Little => ((u128::from_le_bytes(window) >> skip) as u64) << spare,
            ByteOrder::Big => (u128::from_be_bytes(window) << skip >> 64) as u64,
        };
        Ok(trimmed(top, spare, number.signed))
    }

    #[cold]
    fn leb128(&mut self, signed: bool) -> Result<u64, Damage> {
        const MAX_BYTES: usize = 10;
        let rest = self.rest()?;
        let len =
            rest.iter().take(MAX_BYTES).position(|byte| byte & 0x80 == 0).ok_or(Damage::Overrun)?
                + 1;
        let value =
            rest[..len].iter().rev().fold(0, |value, byte| value << 7 | i128::from(byte & 0x7f));
        self.position += len as u64 * 8;
        let spare = 128 - 7 * len;
        Ok(if signed { value << spare >> spare } else { value } as u64)
    }

    #[cold]
    fn wide_string(
        &mut self,
        bytes: Option<Count>,
        encoding: WideEncoding,
    ) -> Result<String, Damage> {
        self.align(8);
        let (rest, size) = (self.rest()?, encoding.unit_bytes);
        let len = match bytes {
            Some(count) => usize::try_from(self.count(count)).ok(),
            None => rest
                .chunks_exact(size)
                .position(|unit| unit.iter().all(|&byte| byte == 0))
                .map(|at| (at + 1) * size),
        };
        let text = len.and_then(|len| rest.get(..len)).ok_or(Damage::Overrun)?;
        let push = |unit: u32, byte: &u8| unit << 8 | u32::from(*byte);
        let units = text.chunks_exact(size).map(|unit| match encoding.order {
            ByteOrder::Little => unit.iter().rev().fold(0, push),
            ByteOrder::Big => unit.iter().fold(0, push),
        });
        let units = units.take_while(|&unit| unit != 0);
        let decoded = match size {
            2 => String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>()),
            _ => units
                .map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        };
        self.position += text.len() as u64 * 8;
        Ok(decoded)
    }

    /// A short timestamp gives the clock's low bits; if they went down, they wrapped once.
    #[inline(always)]
    fn advance_clock(&mut self, low: u64, bits: u32) {
        let mask = u64::MAX >> (64 - bits);
        self.cycles = self.cycles.wrapping_add(low.wrapping_sub(self.cycles) & mask);
    }

    fn array(
        &mut self,
        count: Count,
        element: &[Op],
        slot: Option<usize>,
        columns: &mut Columns,
    ) -> Result<(), Damage> {
        let count = self.count(count);
        self.elements = self.elements.saturating_add(count);
        // Elements can be empty, but not more of them than the packet has bits.
        if self.elements > MAX_ELEMENTS.min(self.end) {
            return Err(Damage::Overrun);
        }
        for _ in 0..count {
            self.run(element, columns)?;
        }
        if let Some(slot) = slot {
            columns.lists[slot].push(count as usize);
        }
        Ok(())
    }

    fn variant(&mut self, variant: &Variant, columns: &mut Columns) -> Result<(), Damage> {
        let tag = self.registers[variant.tag];
        let tag = if variant.signed_tag { i128::from(tag as i64) } else { i128::from(tag) };
        let selected = |ranges: &[std::ops::RangeInclusive<i128>]| {
            ranges.iter().any(|range| *range.start() <= tag && tag <= *range.end())
        };
        let arm = variant.arms.iter().find(|arm| selected(&arm.selected_by));
        let arm = arm.ok_or(Damage::NoSuchOption)?;
        let [numbers, texts, lists] = &arm.fills;
        for slot in outside(&variant.slots.numbers, numbers) {
            columns.numbers[slot].push_null();
        }
        for slot in outside(&variant.slots.texts, texts) {
            columns.texts[slot].offsets.push_null();
        }
        for slot in outside(&variant.slots.lists, lists) {
            columns.lists[slot].push_null();
        }
        self.run(&arm.ops, columns)
    }
}

#[inline(always)]
fn aligned(position: u64, align: u32) -> u64 {
    let mask = u64::from(align) - 1;
    (position + mask) & !mask
}

/// Zeros past the padding.
#[inline(always)]
fn window<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..at + N).and_then(|window| window.try_into().ok()).unwrap_or([0; N])
}

/// With a value in the top bits, one shift both trims it and extends its sign.
#[inline(always)]
fn trimmed(top: u64, spare: u32, signed: bool) -> u64 {
    if signed { (top as i64 >> spare) as u64 } else { top >> spare }
}

fn outside(slots: &[usize], filled: &std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    slots[..filled.start].iter().chain(&slots[filled.end..]).copied()
}
