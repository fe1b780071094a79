//! What the lines of ftrace and of `perf script` have in common.

use crate::readers::decimal::scaled;
use crate::record::Cpu;

/// Cuts a line at its timestamp, `123.456789:`, into what is before, the time, and what is after.
/// Names can hold anything, so every candidate is offered.
pub fn around_timestamp(line: &str) -> impl Iterator<Item = (&str, i64, &str)> {
    line.match_indices(':').filter_map(|(colon, _)| {
        let (before, seconds) = line[..colon].rsplit_once(' ')?;
        let is_time = seconds.contains('.')
            && seconds.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        Some((
            before.trim_end(),
            is_time.then(|| scaled(seconds, 9))??,
            line[colon + 1..].trim_start(),
        ))
    })
}

/// Takes `[003]` off the end.
pub fn strip_cpu(text: &str) -> Option<(&str, Cpu)> {
    let (before, number) = text.strip_suffix(']')?.rsplit_once('[')?;
    Some((before.trim_end(), Cpu(number.parse().ok()?)))
}
