//! Explains a counter's steps by the events in each slice, with as few kinds of event as will do.
//!
//! Noise that comes and goes, like scratch memory, is best seen through wide slices, and noise that
//! stays through narrow ones. So both sides are smoothed by a decaying sum, whose `memory` stands for
//! the width. That is the exact fit for a mix of the two noises, so likelihoods can choose the width.

/// In twice the log likelihood: what a jump that no event explains must gain to be set aside.
const JUMP_PENALTY: f64 = 22.0;
const MAX_TERMS: usize = 16;
const TINY: f64 = 1e-9;

type Column = Vec<f64>;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn smoothed(column: impl IntoIterator<Item = f64>, memory: f64) -> Column {
    let mut sum = 0.0;
    let next = |value| {
        sum = value + memory * sum;
        // Denormal numbers are slow.
        sum = if sum.abs() < 1e-30 { 0.0 } else { sum };
        sum
    };
    column.into_iter().map(next).collect()
}

/// The part of every column that the columns added so far cannot explain.
#[derive(Clone, Default)]
struct Basis(Vec<Column>);

impl Basis {
    fn rest(&self, column: &[f64]) -> Column {
        let mut rest = column.to_vec();
        self.0.iter().for_each(|unit| subtract(&mut rest, unit));
        rest
    }

    /// Returns its new direction, if it has one.
    fn add(&mut self, column: &[f64]) -> Option<&[f64]> {
        let rest = self.rest(column);
        let size = dot(&rest, &rest);
        if size <= TINY * dot(column, column) {
            return None;
        }
        self.0.push(rest.into_iter().map(|value| value / size.sqrt()).collect());
        self.0.last().map(Vec::as_slice)
    }
}

fn subtract(column: &mut [f64], unit: &[f64]) {
    let part = dot(column, unit);
    column.iter_mut().zip(unit).for_each(|(value, unit)| *value -= part * unit);
}

/// How much of the squares of `steps` a positive multiple of `events` explains.
pub fn explained(events: &[f64], steps: &[f64]) -> f64 {
    let size = dot(events, events);
    if size > 1e-6 { dot(events, steps).max(0.0).powi(2) / size } else { 0.0 }
}

pub struct Problem<'a> {
    pub steps: &'a [f64],
    /// For each kind of event, its count in each slice.
    pub counts: &'a [Vec<f32>],
    /// What moves the counter with no event: time, and warming up.
    pub background: &'a [Column],
}

/// What the fit says of one kind of event, given the others that were chosen.
#[derive(Debug, Clone, Copy, Default)]
pub struct Estimate {
    pub effect: f64,
    pub error: f64,
    /// The same if the noise is not alike everywhere, which one lucky occurrence cannot make small.
    pub robust_error: f64,
    /// Its share of the variance that the others leave.
    pub share: f64,
    /// For each half of the run, the effect there and its share of the evidence.
    pub halves: [(f64, f64); 2],
    /// The kind that would best take its place, and by how much that fits worse, in twice the log likelihood.
    pub rival: Option<(usize, f64)>,
}

pub struct Fit {
    memory: f64,
    steps: Column,
    counts: Vec<Column>,
    /// Of the background and the jumps.
    basis: Basis,
    jumps: usize,
    pub chosen: Vec<usize>,
}

impl Fit {
    /// With these kinds of event, and no search.
    pub fn with(problem: &Problem<'_>, memory: f64, chosen: Vec<usize>) -> Self {
        let mut basis = Basis::default();
        let slices = problem.steps.len();
        // The first sample has noise too.
        basis.add(&jump(0, slices, memory));
        for column in problem.background {
            basis.add(&smoothed(column.iter().copied(), memory));
        }
        let counts = |counts: &Vec<f32>| smoothed(counts.iter().map(|&count| count.into()), memory);
        let steps = smoothed(problem.steps.iter().copied(), memory);
        Self {
            memory,
            steps,
            counts: problem.counts.iter().map(counts).collect(),
            basis,
            jumps: 0,
            chosen,
        }
    }

    /// The best of the fits at these widths.
    pub fn best(problem: &Problem<'_>, memories: &[f64]) -> Option<Self> {
        let fits = memories.iter().map(|&memory| Self::with(problem, memory, Vec::new()).search());
        fits.map(|fit| (fit.cost(), fit)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, fit)| fit)
    }

    /// The more kinds there are, the better one of them fits by chance.
    fn penalty(&self) -> f64 {
        (2.0 * (self.counts.len() as f64).ln() + 3.0).max(10.0)
    }

    /// From a share of the variance to twice the log likelihood.
    fn gain(&self, share: f64) -> f64 {
        -(self.steps.len() as f64) * (1.0 - share.clamp(0.0, 1.0 - 1e-12)).ln()
    }

    fn basis_without(&self, kind: Option<usize>) -> Basis {
        let mut basis = self.basis.clone();
        for &other in self.chosen.iter().filter(|&&other| Some(other) != kind) {
            basis.add(&self.counts[other]);
        }
        basis
    }

    /// Keeps a perfect fit from making rounding errors look like evidence.
    fn squares(&self, rest: &[f64]) -> f64 {
        dot(rest, rest) + 1e-16 * dot(&self.steps, &self.steps) + f64::MIN_POSITIVE
    }

    fn search(mut self) -> Self {
        let (mut basis, slices) = (self.basis.clone(), self.steps.len());
        let mut rest = basis.rest(&self.steps);
        let mut candidates: Vec<_> = self.counts.iter().map(|counts| basis.rest(counts)).collect();
        for _ in 0..MAX_TERMS.min(slices / 4) {
            let squares = self.squares(&rest);
            let gains = candidates.iter().map(|events| explained(events, &rest)).enumerate();
            let Some((kind, by_kind)) = gains.rev().max_by(|a, b| a.1.total_cmp(&b.1)) else {
                break;
            };
            let later =
                smoothed(rest.iter().rev().copied(), self.memory).into_iter().rev().enumerate();
            let at = later.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map_or(0, |(at, _)| at);
            let jump = jump(at, slices, self.memory);
            let own = basis.rest(&jump);
            let by_jump = dot(&own, &rest).powi(2) / (dot(&own, &own) + TINY);
            let (by_kind, by_jump) = (
                self.gain(by_kind / squares) - self.penalty(),
                self.gain(by_jump / squares) - JUMP_PENALTY,
            );
            let column = if by_kind.max(by_jump) <= 0.0 {
                break;
            } else if by_kind >= by_jump {
                self.chosen.push(kind);
                &self.counts[kind]
            } else {
                self.basis.add(&jump);
                self.jumps += 1;
                &jump
            };
            let Some(unit) = basis.add(column) else { break };
            candidates.iter_mut().chain([&mut rest]).for_each(|column| subtract(column, unit));
        }
        // What was chosen early may have been standing in for what came later.
        let worth = |fit: &Self, kind| {
            let basis = fit.basis_without(Some(kind));
            let rest = basis.rest(&fit.steps);
            fit.gain(explained(&basis.rest(&fit.counts[kind]), &rest) / fit.squares(&rest))
        };
        while let Some((weakest, _)) = (self.chosen.iter().map(|&kind| (kind, worth(&self, kind))))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, worth)| *worth < self.penalty())
        {
            self.chosen.retain(|&kind| kind != weakest);
        }
        self
    }

    fn cost(&self) -> f64 {
        let (slices, rest) = (self.steps.len(), self.basis_without(None).rest(&self.steps));
        let start = jump(0, slices + 1, self.memory);
        slices as f64 * self.squares(&rest).ln()
            + dot(&start, &start).ln()
            + self.penalty() * self.chosen.len() as f64
            + JUMP_PENALTY * self.jumps as f64
    }

    /// For each kind. Only those that were chosen get a rival.
    pub fn estimates(&self) -> Vec<Estimate> {
        let all = self.basis_without(None);
        let rest = all.rest(&self.steps);
        let estimate = |kind| {
            if !self.chosen.contains(&kind) {
                return self.estimate(&all, kind, &rest);
            }
            let basis = self.basis_without(Some(kind));
            let rest = basis.rest(&self.steps);
            let gain = |other: usize| {
                self.gain(explained(&basis.rest(&self.counts[other]), &rest) / self.squares(&rest))
            };
            let others = (0..self.counts.len()).filter(|other| !self.chosen.contains(other));
            let rival = others.map(|other| (other, gain(other))).max_by(|a, b| a.1.total_cmp(&b.1));
            let rival = rival.map(|(other, theirs)| (other, gain(kind) - theirs));
            Estimate { rival, ..self.estimate(&basis, kind, &rest) }
        };
        (0..self.counts.len()).map(estimate).collect()
    }

    fn estimate(&self, basis: &Basis, kind: usize, steps: &[f64]) -> Estimate {
        let events = basis.rest(&self.counts[kind]);
        let (size, slices) = (dot(&events, &events), steps.len());
        if size <= 1e-6 {
            return Estimate {
                error: f64::INFINITY,
                robust_error: f64::INFINITY,
                ..Estimate::default()
            };
        }
        let effect = dot(&events, steps) / size;
        let rest: Column =
            steps.iter().zip(&events).map(|(step, events)| step - effect * events).collect();
        let left_out = |(events, rest): (&f64, &f64)| {
            (events * rest / (1.0 + TINY - events * events / size)).powi(2)
        };
        let half = |range: std::ops::Range<usize>| {
            let (events, steps) = (&events[range.clone()], &steps[range]);
            (dot(events, steps) / (dot(events, events) + TINY), dot(events, events) / size)
        };
        Estimate {
            effect,
            error: (self.squares(&rest)
                / slices.saturating_sub(basis.0.len() + 1).max(1) as f64
                / size)
                .sqrt(),
            robust_error: events.iter().zip(&rest).map(left_out).sum::<f64>().sqrt() / size,
            share: effect * effect * size / self.squares(steps),
            halves: [half(0..slices / 2), half(slices / 2..slices)],
            rival: None,
        }
    }
}

/// One step of the counter, smoothed.
fn jump(at: usize, slices: usize, memory: f64) -> Column {
    smoothed((0..slices).map(|slice| f64::from(slice == at)), memory)
}
