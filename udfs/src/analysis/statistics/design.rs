//! Two groups of executions, and how one measure of them is compared.
//!
//! With strata, like is compared with like: the baseline is reweighted to the target's mix, and a
//! stratum that only one group has counts for nothing.

use std::collections::{BTreeMap, BTreeSet};

use statrs::function::factorial::ln_binomial;

use super::interval::{Moments, Spread};
use super::permutation::{Term, upper_tail};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Baseline,
    Target,
}

#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub side: Side,
    pub stratum: u32,
    pub recording: u32,
    pub duration_ns: i64,
}

/// One measure of the executions, by their positions. None is negative, and those left out are zero.
pub type Values = Vec<(u32, f64)>;

/// Adds to an execution's value. All of one execution's must be added before any of the next one's.
#[inline]
pub fn add_value(values: &mut Values, execution: u32, value: f64) {
    match values.last_mut() {
        Some((last, sum)) if *last == execution => *sum += value,
        _ => values.push((execution, value)),
    }
}

/// How much an execution counts in the means of its side.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub execution: u32,
    pub side: Side,
    /// As [`Design::weight`] gives it.
    pub weight: f64,
    of_mean: f64,
}

impl Share {
    #[inline]
    pub fn add(self, means: &mut [f64; 2], value: f64) {
        means[self.side as usize] += self.of_mean * value;
    }
}

/// Scores that are closer than this many standard deviations are dealt out as equal ones.
const RESOLUTION: f64 = 0.02;

#[derive(Debug, Clone, Copy)]
pub struct Contrast {
    pub baseline: f64,
    pub target: f64,
    /// Of the difference, at 95 %. `None` if a group has only one execution.
    pub interval: Option<[f64; 2]>,
    pub p_value: f64,
    /// The difference in standard deviations of one execution.
    pub effect: f64,
}

impl Contrast {
    pub fn delta(&self) -> f64 {
        self.target - self.baseline
    }
}

pub struct Design {
    pub members: Vec<Member>,
    pub sizes: [usize; 2],
    /// How many executions each stratum has on each side.
    strata: Vec<[usize; 2]>,
    /// Where recordings are the unit: for each, its executions in each stratum that both sides have.
    pub(super) recordings: BTreeMap<(Side, u32), BTreeMap<u32, f64>>,
}

impl Design {
    pub fn new(members: Vec<Member>) -> Self {
        let count = members.iter().map(|member| member.stratum as usize + 1).max().unwrap_or(0);
        let (mut strata, mut sizes) = (vec![[0; 2]; count], [0; 2]);
        for member in &members {
            strata[member.stratum as usize][member.side as usize] += 1;
            sizes[member.side as usize] += 1;
        }
        let mut recordings: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for member in members.iter().filter(|member| !strata[member.stratum as usize].contains(&0))
        {
            *recordings
                .entry((member.side, member.recording))
                .or_default()
                .entry(member.stratum)
                .or_default() += 1.0;
        }
        // Runs differ more than the requests of one run do.
        let of = |side| {
            recordings.keys().filter(|key| key.0 == side).map(|key| key.1).collect::<BTreeSet<_>>()
        };
        let (before, after) = (of(Side::Baseline), of(Side::Target));
        if before.len() < 2 || after.len() < 2 || !before.is_disjoint(&after) {
            recordings.clear();
        }
        Self { members, sizes, strata, recordings }
    }

    pub fn has_common_stratum(&self) -> bool {
        self.strata.iter().any(|sides| !sides.contains(&0))
    }

    pub fn is_stratified(&self) -> bool {
        self.strata.iter().filter(|sides| **sides != [0, 0]).count() > 1
    }

    /// A side's mean is the sum of its values times their weights, divided by its size.
    pub fn weight(&self, execution: usize) -> f64 {
        let Member { side, stratum, .. } = self.members[execution];
        match (side, self.strata[stratum as usize]) {
            (_, [0, _] | [_, 0]) => 0.0,
            (Side::Target, _) => 1.0,
            (Side::Baseline, [before, after]) => {
                (after as f64 * self.sizes[0] as f64) / (before as f64 * self.sizes[1] as f64)
            }
        }
    }

    pub fn share(&self, execution: usize) -> Share {
        let (side, weight) = (self.members[execution].side, self.weight(execution));
        Share {
            execution: execution as u32,
            side,
            weight,
            of_mean: weight / self.sizes[side as usize] as f64,
        }
    }

    /// Of the baseline and of the target.
    fn means(&self, values: impl IntoIterator<Item = (u32, f64)>) -> [f64; 2] {
        let mut sums = [0.0; 2];
        for (execution, value) in values {
            sums[self.members[execution as usize].side as usize] +=
                self.weight(execution as usize) * value;
        }
        [0, 1].map(|side| sums[side] / self.sizes[side] as f64)
    }

    /// Each execution may be in `values` once.
    pub fn contrast(&self, values: &[(u32, f64)]) -> Contrast {
        let [baseline, target] = self.means(values.iter().copied());
        let delta = target - baseline;
        let member = |execution: u32| self.members[execution as usize];
        let counted = values
            .iter()
            .filter(|&&(execution, value)| value > 0.0 && self.weight(execution as usize) > 0.0);
        let mut sorted: Vec<_> =
            counted.map(|&(execution, value)| (member(execution), value)).collect();
        sorted.sort_unstable_by(|a, b| a.0.stratum.cmp(&b.0.stratum).then(a.1.total_cmp(&b.1)));
        let strata: Vec<_> = sorted.chunk_by(|a, b| a.0.stratum == b.0.stratum).collect();

        let spread = self.spread(&strata);
        let [before, after] = self.sizes.map(|size| size as f64);
        let deviation = spread.standard_error() / (1.0 / before + 1.0 / after).sqrt();
        let (interval, p_value) = match self.recordings.is_empty() {
            true => (spread.interval(delta), self.p_value(&strata, delta)),
            false => self.spread_of_recordings(&strata).welch(delta),
        };
        let effect = if delta == 0.0 { 0.0 } else { delta / deviation.max(1e-3 * delta.abs()) };
        Contrast {
            baseline,
            target,
            interval: Some(interval).filter(|_| before > 1.0 && after > 1.0),
            p_value,
            effect,
        }
    }

    fn sizes_of(&self, stratum: &[(Member, f64)]) -> [f64; 2] {
        self.strata[stratum[0].0.stratum as usize].map(|size| size as f64)
    }

    fn spread(&self, strata: &[&[(Member, f64)]]) -> Spread {
        let mut spread = Spread::default();
        for stratum in strata {
            let mut moments = [Moments::default(); 2];
            stratum.iter().for_each(|(member, value)| moments[member.side as usize].add(*value));
            let [before, after] = self.sizes_of(stratum);
            let share = after / self.sizes[1] as f64;
            spread.add(-share, moments[0], before);
            spread.add(share, moments[1], after);
        }
        spread
    }

    /// Each recording counts once, with how far its executions lie from the means of their strata.
    fn spread_of_recordings(&self, strata: &[&[(Member, f64)]]) -> Spread {
        let (mut sums, mut means) = (BTreeMap::new(), BTreeMap::new());
        for &(member, value) in strata.iter().copied().flatten() {
            *sums.entry((member.side, member.recording)).or_insert(0.0) += value;
            *means.entry((member.side, member.stratum)).or_insert(0.0) +=
                value / self.strata[member.stratum as usize][member.side as usize] as f64;
        }
        self.spread_over_recordings(|key, counts| {
            let expected: f64 = counts
                .iter()
                .map(|(&stratum, count)| count * means.get(&(key.0, stratum)).unwrap_or(&0.0))
                .sum();
            (sums.get(&key).unwrap_or(&0.0) - expected) / counts.values().sum::<f64>()
        })
    }

    pub(super) fn spread_over_recordings(
        &self,
        value: impl Fn((Side, u32), &BTreeMap<u32, f64>) -> f64,
    ) -> Spread {
        let mut sides = [(Moments::default(), 0.0); 2];
        for (&key, counts) in &self.recordings {
            let (moments, count) = &mut sides[key.0 as usize];
            moments.add(value(key, counts));
            *count += 1.0;
        }
        let mut spread = Spread::default();
        sides.into_iter().for_each(|(moments, count)| spread.add(1.0, moments, count));
        spread
    }

    /// Ranks find a shift of most executions, and the values themselves a great change in a few.
    /// The better of the two tests counts, at the price of having tried both, and both directions.
    fn p_value(&self, strata: &[&[(Member, f64)]], delta: f64) -> f64 {
        // No deal is rarer than the very one that was seen.
        let mut ln_floor = [0.0; 2];
        for stratum in strata {
            let sizes = self.sizes_of(stratum);
            let all = sizes[0] + sizes[1];
            ln_floor[0] -= ln_binomial(all as u64, sizes[1] as u64);
            let on_target =
                stratum.iter().filter(|(member, _)| member.side == Side::Target).count() as f64;
            ln_floor[1] += on_target * (sizes[1] / all).ln()
                + (stratum.len() as f64 - on_target) * (sizes[0] / all).ln();
        }
        let tail = |by_rank| {
            let (mut terms, mut observed) = (Vec::new(), 0.0);
            strata.iter().for_each(|stratum| {
                observed += self.add_terms(stratum, by_rank, delta.signum(), &mut terms)
            });
            upper_tail(&terms, observed)
        };
        (4.0 * tail(true).min(tail(false)).max(ln_floor[0].max(ln_floor[1]).exp())).min(1.0)
    }

    /// `stratum` has its values that are not zero, in order. Returns the sum of the target's scores.
    fn add_terms(
        &self,
        stratum: &[(Member, f64)],
        by_rank: bool,
        sign: f64,
        terms: &mut Vec<Term>,
    ) -> f64 {
        let [before, after] = self.sizes_of(stratum);
        let all = before + after;
        let mut moments = Moments::default();
        stratum.iter().for_each(|(_, value)| moments.add(*value));
        let on_target = |ties: &[(Member, f64)]| {
            ties.iter().filter(|(member, _)| member.side == Side::Target).count() as f64
        };
        let zeros = (0.0, all - stratum.len() as f64, after - on_target(stratum));
        let others = stratum
            .chunk_by(|a, b| a.1 == b.1)
            .map(|ties| (ties[0].1, ties.len() as f64, on_target(ties)));
        let close =
            RESOLUTION * if by_rank { (1.0_f64 / 12.0).sqrt() } else { moments.deviation(all) };
        let (mut below, mut observed, mut opened_at) = (0.0, 0.0, f64::NAN);
        for (value, count, targets) in std::iter::once(zeros).chain(others) {
            let score = sign
                * if by_rank {
                    (below + count / 2.0) / all - 0.5
                } else {
                    value - moments.sum() / all
                };
            match terms.last_mut().filter(|_| (score - opened_at).abs() < close) {
                Some(term) => {
                    term.count += count;
                    term.score += (score - term.score) * count / term.count;
                }
                None => {
                    terms.push(Term { score, chance: after / all, count });
                    opened_at = score;
                }
            }
            (below, observed) = (below + count, observed + targets * score);
        }
        observed
    }

    /// The part of the gap in duration that is only there because the groups' strata differ.
    pub fn mix(&self) -> Contrast {
        let durations =
            || (0..).zip(&self.members).map(|(at, member)| (at, member.duration_ns as f64));
        let (mut plain, mut typical) = ([0.0; 2], vec![0.0; self.strata.len()]);
        for member in &self.members {
            plain[member.side as usize] +=
                member.duration_ns as f64 / self.sizes[member.side as usize] as f64;
            typical[member.stratum as usize] += member.duration_ns as f64
                / self.strata[member.stratum as usize].iter().sum::<usize>() as f64;
        }
        let compared = self.means(durations());
        let values: Values = (0..)
            .zip(&self.members)
            .map(|(at, member)| (at, typical[member.stratum as usize]))
            .collect();
        let merged =
            Self::new(self.members.iter().map(|member| Member { stratum: 0, ..*member }).collect());
        let (test, delta) =
            (merged.contrast(&values), plain[1] - plain[0] - (compared[1] - compared[0]));
        let interval = test.interval.map(|bounds| bounds.map(|bound| bound - test.delta() + delta));
        Contrast { baseline: (-delta).max(0.0), target: delta.max(0.0), interval, ..test }
    }
}
