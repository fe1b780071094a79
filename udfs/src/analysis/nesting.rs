//! Flattens nested periods, such as the calls of one thread.

use std::cmp::Reverse;

use super::period::Period;

/// Gives each instant to the innermost of the periods that cover it, in order of time.
///
/// `enter` makes a period's value from that of the period around it. Of equal periods the earlier
/// in `items` is the outer one, and a period that outlasts the one around it is cut short.
pub fn flatten<T, V: Copy>(
    mut items: Vec<(Period, T)>,
    mut enter: impl FnMut(Option<V>, T) -> V,
) -> Vec<(Period, V)> {
    items.sort_by_key(|(period, _)| (period.start, Reverse(period.end)));
    let mut pieces = Vec::with_capacity(items.len() * 2);
    let mut open: Vec<(i64, V)> = Vec::new();
    let mut at = i64::MIN;
    let mut advance = |open: &mut Vec<(i64, V)>, to: i64| {
        while let Some(&(end, value)) = open.last() {
            let piece = Period::new(at, end.min(to));
            if !piece.is_empty() {
                pieces.push((piece, value));
                at = piece.end;
            }
            if end > to {
                break;
            }
            open.pop();
        }
        at = to;
    };
    for (period, item) in items {
        advance(&mut open, period.start);
        let outer = open.last().copied();
        let end = outer.map_or(period.end, |(end, _)| end.min(period.end));
        open.push((end, enter(outer.map(|(_, value)| value), item)));
    }
    advance(&mut open, i64::MAX);
    pieces
}
