//! Half-open intervals of time.

use serde::{Deserialize, Serialize};

/// From `start` up to, and not including, `end`, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Period {
    pub start: i64,
    pub end: i64,
}

impl Period {
    /// The years 1897 to 2189. An import keeps times within them, so that no duration overflows.
    pub const POSSIBLE: Self = Self { start: -(1 << 61), end: (3 << 61) - 1 };

    pub fn new(start: i64, end: i64) -> Self {
        Self { start, end }
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn duration(self) -> i64 {
        self.end.saturating_sub(self.start).max(0)
    }

    /// The part that lies in both, which may be empty.
    pub fn clip(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The shortest period that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// The parts that none of `holes` covers, in order.
    pub fn without(self, holes: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let holes: Periods = holes.into_iter().map(|hole| hole.clip(self)).collect();
        let starts = std::iter::once(self.start).chain(holes.0.iter().map(|hole| hole.end));
        let ends = holes.0.iter().map(|hole| hole.start).chain([self.end]);
        let parts = starts.zip(ends).map(|(start, end)| Self::new(start, end));
        parts.filter(|part| !part.is_empty()).collect()
    }
}

/// A set of instants, as sorted periods that do not touch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periods(Vec<Period>);

impl Periods {
    /// The first of the periods that ends after `instant`.
    pub fn first_after(&self, instant: i64) -> Option<Period> {
        self.0.get(self.0.partition_point(|period| period.end <= instant)).copied()
    }

    /// Whether the set has an instant from `first` to `last`, both included.
    pub fn meets(&self, first: i64, last: i64) -> bool {
        self.first_after(first).is_some_and(|period| period.start <= last)
    }

    /// Adds a period that starts no earlier than any added before.
    pub fn push(&mut self, period: Period) {
        match self.0.last_mut() {
            _ if period.is_empty() => {}
            Some(last) if period.start <= last.end => last.end = last.end.max(period.end),
            _ => self.0.push(period),
        }
    }
}

impl FromIterator<Period> for Periods {
    fn from_iter<I: IntoIterator<Item = Period>>(periods: I) -> Self {
        let mut sorted: Vec<_> = periods.into_iter().collect();
        sorted.sort_unstable();
        let mut set = Self::default();
        sorted.into_iter().for_each(|period| set.push(period));
        set
    }
}

impl From<Periods> for Vec<Period> {
    fn from(periods: Periods) -> Self {
        periods.0
    }
}
