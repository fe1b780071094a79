//! Finds a spike that shows only at some of its occurrences, by what comes with the counter's surges.
//!
//! An allocator that kept the last block, or a collector that frees it just then, hides the next one.
//! A regression then sees a small and erratic effect, though each surge has the same event beside it.

use super::slices::{Slices, quantile, steps};
use super::{CLEAR_LEAD, Movement, Mover};

const MIN_SURGES: usize = 4;
/// The slices, before and after an event's own, in which its surge may be.
const REACHES: [(usize, usize); 4] = [(0, 0), (1, 0), (0, 1), (2, 0)];

/// In twice the log likelihood: how much more often `marked` slices are among the `exposed` ones.
fn association(exposed: &[bool], marked: &[bool]) -> f64 {
    let mut table = [[0.0_f64; 2]; 2];
    exposed.iter().zip(marked).for_each(|(&a, &b)| table[usize::from(a)][usize::from(b)] += 1.0);
    let likelihood = |[no, yes]: [f64; 2]| {
        [no, yes].iter().filter(|&&n| n > 0.0).map(|n| n * (n / (no + yes)).ln()).sum::<f64>()
    };
    let [apart, beside] = table;
    let gain = likelihood(apart) + likelihood(beside)
        - likelihood([apart[0] + beside[0], apart[1] + beside[1]]);
    if beside[1] * apart[0] > apart[1] * beside[0] { 2.0 * gain } else { 0.0 }
}

/// The mean of all but the largest tenth.
fn usual_rise(rises: &[f64]) -> f64 {
    let limit = quantile(rises, 0.9);
    let usual = Vec::from_iter(rises.iter().filter(|&&rise| rise <= limit));
    usual.iter().copied().sum::<f64>() / usual.len().max(1) as f64
}

impl Slices {
    /// For each slice, whether a collector ran in it.
    fn collections(&self) -> Vec<bool> {
        let (rises, changes) = (steps(&self.readings.risen), steps(&self.readings.levels));
        let has_collector = self.is_sawtooth();
        // The two sums are rounded differently.
        rises
            .iter()
            .zip(changes)
            .map(|(rise, change)| has_collector && rise - change > rise * 1e-6)
            .collect()
    }

    /// `swing` is the counter's usual range, and `growth` what it keeps.
    pub(super) fn surging_kind(&self, swing: f64, growth: f64) -> Option<(usize, Mover)> {
        let (mut rises, levels) = (steps(&self.readings.risen), &self.readings.levels);
        let is_collected = self.collections();
        let (usual, mut floor) = (usual_rise(&rises), levels[0]);
        for (at, rise) in rises.iter_mut().enumerate() {
            floor = floor.min(levels[at + 1]);
            // A large block makes the collector run, and is then what stands above the floor.
            *rise = rise.max(if is_collected[at] { levels[at + 1] - floor } else { 0.0 });
        }
        let least = 0.5 * quantile(&rises, 1.0 - (MIN_SURGES as f64 - 0.5) / rises.len() as f64);
        let is_surge = Vec::from_iter(rises.iter().map(|&rise| rise > least));
        let surges = Vec::from_iter((0..rises.len()).filter(|&at| is_surge[at]));

        let best_fit = |counts: &Vec<f32>| {
            let fit = |&(before, after): &(usize, usize)| {
                let near = |at: usize| {
                    &counts[at.saturating_sub(after)..(at + before + 1).min(counts.len())]
                };
                let exposed = Vec::from_iter(
                    (0..counts.len()).map(|at| near(at).iter().any(|&count| count > 0.0)),
                );
                let sizes = Vec::from_iter(
                    surges.iter().filter(|&&at| exposed[at]).map(|&at| rises[at] - usual),
                );
                let is_enough = sizes.len() >= MIN_SURGES && sizes.len() * 10 >= surges.len() * 7;
                let evidence = association(&exposed, &is_surge);
                (if is_enough { evidence } else { 0.0 }, sizes)
            };
            REACHES.iter().map(fit).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
        };
        let mut fits: Vec<_> = self.counts.iter().map(best_fit).enumerate().collect();
        fits.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
        let (kind, (evidence, sizes)) = fits.first()?;
        let lead = evidence - fits.get(1).map_or(0.0, |(_, rival)| rival.0);
        let effect = quantile(sizes, 0.5);

        let chance = 2.0 * ((2 * REACHES.len() * fits.len()) as f64).ln();
        // Scratch memory surges too, so what is small beside the counter's swing needs more evidence.
        let is_clear = *evidence > chance + CLEAR_LEAD && lead > CLEAR_LEAD;
        let stands_out = effect > 4.0 * usual && effect > swing / if is_clear { 10.0 } else { 3.0 };
        let reverts = sizes.iter().sum::<f64>() > 2.0 * growth;
        (*evidence > chance + 4.0 && stands_out && reverts).then(|| {
            let error =
                (quantile(sizes, 0.75) - quantile(sizes, 0.25)) / (sizes.len() as f64).sqrt();
            let twin = fits.get(1).filter(|_| lead < CLEAR_LEAD).map(|(rival, _)| *rival);
            let confidence =
                super::logistic((evidence - chance) / 2.0) * super::logistic(lead / 4.0);
            (
                *kind,
                Mover {
                    movement: Movement::Spike,
                    effect,
                    error,
                    confidence,
                    is_significant: true,
                    twin,
                },
            )
        })
    }
}
