//! Which kinds of event move a counter: for good, as a leak does, or for a while, as a spike does.

mod regression;
mod slices;
mod surges;
#[cfg(test)]
mod tests;

use regression::{Estimate, Fit, Problem};
pub use slices::{Readings, Slices};
use slices::{quantile, steps};

pub const MIN_SLICES: usize = 8;
pub const MIN_OCCURRENCES: u64 = 3;

/// From slices as they are to about thirty of them.
const MEMORIES: [f64; 7] = [0.0, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97];
const WIDE_MEMORY: f64 = 0.93;
/// How fast caches may fill at the start, as shares of the run.
const WARM_UPS: [f64; 2] = [0.03, 0.12];
/// In twice the log likelihood: how much better than any other kind a cause must fit.
const CLEAR_LEAD: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Movement {
    Leak,
    Spike,
}

#[derive(Debug, Clone, Copy)]
pub struct Mover {
    pub movement: Movement,
    /// Per occurrence.
    pub effect: f64,
    pub error: f64,
    pub confidence: f64,
    pub is_significant: bool,
    /// Another kind that would explain the counter about as well.
    pub twin: Option<usize>,
}

impl Estimate {
    fn strength(&self) -> f64 {
        self.effect / self.error.max(self.robust_error)
    }

    fn twin(&self) -> Option<usize> {
        self.rival.filter(|(_, lead)| *lead < CLEAR_LEAD).map(|(kind, _)| kind)
    }

    /// Whether it is no accident, and shows in each half of the run that has evidence of it.
    fn is_solid(&self) -> bool {
        let shows = |&(effect, evidence): &(f64, f64)| evidence < 0.1 || effect > self.effect / 4.0;
        self.strength() >= 4.0 && self.halves.iter().all(shows)
    }

    /// Steps that always go together each hold a little scratch memory. Only a strong effect is more.
    fn is_told_apart(&self) -> bool {
        self.twin().is_none() || self.strength() >= 6.5
    }

    fn mover(&self, movement: Movement, is_significant: bool) -> Mover {
        let is_real = logistic((self.strength().max(0.0).powi(2) - 12.0) / 2.0);
        let is_this_one = self.rival.map_or(1.0, |(_, lead)| logistic(lead.max(0.0) / 4.0));
        // What fails a check is more likely harmless than not, however well it fits.
        let confidence = is_real * is_this_one * if is_significant { 1.0 } else { 0.4 };
        let (effect, error) = (self.effect, self.error.max(self.robust_error));
        Mover { movement, effect, error, confidence, is_significant, twin: self.twin() }
    }
}

fn logistic(odds: f64) -> f64 {
    1.0 / (1.0 + (-odds).exp())
}

fn total(counts: &[f32]) -> f64 {
    counts.iter().copied().map(f64::from).sum()
}

impl Slices {
    /// Each slice's share of the time, and that again weighted by each of `warm_ups`.
    fn background(&self, warm_ups: &[f64]) -> Vec<Vec<f64>> {
        let times = &self.readings.times;
        let share = |at: usize| {
            times[at].abs_diff(times[0]) as f64 / times[self.len()].abs_diff(times[0]) as f64
        };
        let column = |pace: &f64| {
            (0..self.len())
                .map(|at| (share(at + 1) - share(at)) * (-share(at) / pace).exp())
                .collect()
        };
        [f64::INFINITY].iter().chain(warm_ups).map(column).collect()
    }

    /// How much the counter's floor rose from the readings around one share of the run to those around another.
    fn growth(&self, from: f64, to: f64) -> f64 {
        let (levels, reach) = (&self.readings.levels, self.len() / 16 + 1);
        let floor = |share: f64| {
            let start = ((self.len() as f64 * share) as usize)
                .saturating_sub(reach / 2)
                .min(levels.len() - reach);
            quantile(&levels[start..start + reach], 0.2)
        };
        floor(to) - floor(from)
    }

    fn leaks(&self) -> Vec<Mover> {
        let (steps, background) = (steps(&self.readings.levels), self.background(&WARM_UPS));
        let counts = self.aligned_counts(&steps);
        let problem = Problem { steps: &steps, counts: &counts, background: &background };
        let Some(fit) = Fit::best(&problem, &MEMORIES) else { return Vec::new() };
        // A leak first fills pages that are there already, and a later event touches the new ones.
        // Wide slices give the growth back to the one that leaks.
        let wide = Fit::with(&problem, WIDE_MEMORY, fit.chosen.clone()).estimates();
        let (growth, late_growth) = (self.growth(0.0, 1.0), self.growth(0.5, 1.0));
        let judge = |(kind, estimate): (usize, Estimate)| {
            let change = wide[kind].effect - estimate.effect;
            let is_changed = change.abs() > (1.5 * wide[kind].error).max(estimate.effect / 4.0);
            let [all, late] =
                [0, self.len() / 2].map(|from| estimate.effect * total(&counts[kind][from..]));
            // Memory that the counter does not keep has not leaked, and growth that ends was warming up.
            let is_kept = all < 3.0 * growth && late < 4.0 * late_growth && late > all / 10.0;
            let is_chosen = fit.chosen.contains(&kind);
            let sized = match is_chosen && is_changed {
                true => Estimate { effect: wide[kind].effect, error: wide[kind].error, ..estimate },
                false => estimate,
            };
            // The less of the growth it explains, the surer that must be.
            let (share, strength) =
                (sized.effect * total(&counts[kind]) / growth, sized.strength());
            let is_large = share > 0.3
                || (share > 0.1 && estimate.strength() >= 5.0)
                || (share > 0.01 && strength >= 7.5);
            let is_sure = is_chosen && estimate.is_solid() && sized.is_told_apart();
            sized.mover(
                Movement::Leak,
                is_sure && is_kept && is_large && !(is_changed && change < 0.0),
            )
        };
        fit.estimates().into_iter().enumerate().map(judge).collect()
    }

    fn spikes(&self) -> Vec<Mover> {
        let (rises, background) = (steps(&self.readings.risen), self.background(&[]));
        let counts = self.aligned_counts(&rises);
        let problem = Problem { steps: &rises, counts: &counts, background: &background };
        let Some(fit) = Fit::best(&problem, &MEMORIES[..5]) else { return Vec::new() };
        let (growth, levels) = (self.growth(0.0, 1.0).max(0.0), &self.readings.levels);
        let trend = |(at, level): (usize, &f64)| level - growth * at as f64 / self.len() as f64;
        let around_trend: Vec<_> = levels.iter().enumerate().map(trend).collect();
        let range = quantile(&around_trend, 0.95) - quantile(&around_trend, 0.05);
        let (risen, lines) =
            (rises.iter().sum::<f64>(), counts.iter().map(|it| total(it)).sum::<f64>());
        let judge = |(kind, estimate): (usize, Estimate)| {
            let (occurrences, effect) = (total(&counts[kind]), estimate.effect);
            let by_another_line = (risen - effect * occurrences) / (lines - occurrences).max(1.0);
            // Any work takes some memory for a while. A spike shows against the counter's usual swing.
            let stands_out = effect > range / 10.0
                && effect > 8.0 * by_another_line
                && estimate.share >= if estimate.twin().is_some() { 0.2 } else { 0.15 };
            let reverts = effect * occurrences > 2.0 * growth;
            estimate.mover(
                Movement::Spike,
                fit.chosen.contains(&kind)
                    && estimate.is_solid()
                    && estimate.is_told_apart()
                    && stands_out
                    && reverts,
            )
        };
        let mut spikes: Vec<_> = fit.estimates().into_iter().enumerate().map(judge).collect();
        if !spikes.iter().any(|spike| spike.is_significant) {
            self.surging_kind(range, growth)
                .into_iter()
                .for_each(|(kind, mover)| spikes[kind] = mover);
        }
        spikes
    }

    /// What each kind of event most likely does. There must be [`MIN_SLICES`].
    pub fn movers(&self) -> Vec<Mover> {
        let (mut leaks, spikes) = (self.leaks(), self.spikes());
        let is_sawtooth = self.is_sawtooth();
        if is_sawtooth || spikes.iter().any(|spike| spike.is_significant) {
            // What is freed again hides a leak, and between collections looks like one.
            let troughs = self.troughs();
            let under = if troughs.len() >= MIN_SLICES { troughs.leaks() } else { Vec::new() };
            for (leak, under) in leaks.iter_mut().zip(under) {
                if under.is_significant && !leak.is_significant {
                    *leak = under;
                }
            }
        }
        let (growth, risen) =
            (self.growth(0.0, 1.0), steps(&self.readings.risen).iter().sum::<f64>());
        let choose =
            |(leak, spike): (Mover, Mover)| match (leak.is_significant, spike.is_significant) {
                (true, _) => leak,
                (false, false) if growth > risen / 20.0 => leak,
                _ => spike,
            };
        leaks.into_iter().zip(spikes).map(choose).collect()
    }
}
