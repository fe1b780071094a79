use super::*;

const KINDS: usize = 30;
const GUILTY: usize = 4;

/// 400 slices of a heap with scratch memory and a warm-up. Kind 0 is frequent, kind 1 is rare, and
/// the kind after the guilty one is its companion.
#[derive(Default)]
struct Program {
    leak: f64,
    spike: f64,
    /// How much garbage makes the collector run, if there is one.
    nursery: Option<f64>,
    /// How many slices after its work the guilty line is written.
    delay: usize,
}

impl Program {
    fn significant(&self, seed: u64) -> Vec<(usize, Movement, f64)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut counts, mut samples) = (vec![vec![0.0; 400]; KINDS], vec![(0, 0, 1e6)]);
        let (mut kept, mut garbage, mut held) = (1e6, 0.0, [0.0; 4]);
        for slice in 0..400 {
            let load = 1.0 + 0.6 * (slice as f64 / 18.0).sin();
            let mut draw =
                |rate: f64| (0..40).filter(|_| random.f64() < rate * load / 40.0).count() as f64;
            let guilty = draw(if self.spike > 0.0 { 0.07 } else { 0.5 });
            for (kind, counts) in counts.iter_mut().enumerate() {
                let (count, at) = match kind {
                    0 => (draw(15.0), slice),
                    1 => (draw(0.012), slice),
                    GUILTY => (guilty, slice + self.delay),
                    _ if kind == GUILTY + 1 => {
                        (guilty * draw(1.6).min(1.0) + draw(0.03), slice + self.delay)
                    }
                    _ => (draw(1.5), slice),
                };
                counts.get_mut(at).into_iter().for_each(|total| *total += count as f32);
                garbage += self.nursery.map_or(0.0, |_| count * 500.0 * (1 + kind % 5) as f64);
            }
            kept += guilty * self.leak + 4000.0 * (-(slice as f64) / 25.0).exp();
            held[slice % 4] = guilty * self.spike;
            garbage = if self.nursery.is_some_and(|full| garbage > full) { 0.0 } else { garbage };
            let level = kept + garbage + held.iter().sum::<f64>() + 4000.0 * load * random.f64();
            samples.push((slice as i64 + 1, 0, level));
        }
        let movers =
            Slices { readings: Readings::new(samples), counts }.movers().into_iter().enumerate();
        movers
            .filter(|(_, it)| it.is_significant)
            .map(|(kind, it)| (kind, it.movement, it.effect))
            .collect()
    }

    #[track_caller]
    fn assert_found(&self, movement: Movement) {
        for seed in 0..4 {
            let found = self.significant(seed);
            let is_right = |size: f64| (size / (self.leak + self.spike) - 1.0).abs() < 0.3;
            assert!(
                matches!(found[..], [(GUILTY, how, size)] if how == movement && is_right(size)),
                "{seed}: {found:?}"
            );
        }
    }
}

#[test]
fn a_leak_is_found_and_sized() {
    Program { leak: 2000.0, ..Program::default() }.assert_found(Movement::Leak);
}

#[test]
fn a_spike_is_found_also_if_it_is_logged_at_its_end() {
    for delay in [0, 4] {
        Program { spike: 50_000.0, delay, ..Program::default() }.assert_found(Movement::Spike);
    }
}

#[test]
fn both_are_found_under_a_collector() {
    Program { leak: 4000.0, nursery: Some(4e5), ..Program::default() }.assert_found(Movement::Leak);
    Program { spike: 1e6, nursery: Some(2e6), ..Program::default() }.assert_found(Movement::Spike);
}

#[test]
fn a_spike_is_found_if_it_makes_the_collector_free_the_one_before() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut counts, mut samples) = (vec![vec![0.0; 300]; 10], vec![(0, 0, 0.0)]);
    let (mut garbage, mut block) = (0.0, 0.0);
    for slice in 0..300 {
        counts.iter_mut().for_each(|counts| counts[slice] = f32::from(random.u8(..7) == 0));
        garbage += 5.0 + 5.0 * random.f64();
        if counts[GUILTY][slice] > 0.0 || garbage > 150.0 {
            (garbage, block) = (0.0, 100.0 * f64::from(counts[GUILTY][slice]));
        }
        samples.push((slice as i64 + 1, 0, garbage + block));
    }
    let movers = Slices { readings: Readings::new(samples), counts }.movers();
    assert!((0..10).all(|kind| movers[kind].is_significant == (kind == GUILTY)), "{movers:?}");
    assert!(movers[GUILTY].movement == Movement::Spike && movers[GUILTY].effect > 80.0);
}

#[test]
fn warming_up_and_garbage_are_no_faults() {
    for (seed, nursery) in (0..12).zip([None, Some(4e5), Some(2e6)].into_iter().cycle()) {
        assert_eq!(Program { nursery, ..Program::default() }.significant(seed), [], "{seed}");
    }
}
