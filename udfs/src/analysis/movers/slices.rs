//! A counter and the events beside it, cut into slices of time.

use super::regression::explained;

/// A longer run gets wider slices.
const MAX_SLICES: usize = 2048;

/// The instants at which a counter was read.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub times: Vec<i64>,
    pub levels: Vec<f64>,
    /// The sum of all its rises so far, to which a spike adds as a leak does to the level.
    pub risen: Vec<f64>,
}

impl Readings {
    /// Sums the series, each at its latest value. A sample is its time, its series and its value.
    pub fn new(mut samples: Vec<(i64, u32, f64)>) -> Self {
        samples.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
        let mut latest = vec![None; samples.iter().map(|it| it.1 as usize + 1).max().unwrap_or(0)];
        // A series that appears does not count as a rise.
        for &(_, series, value) in &samples {
            latest[series as usize].get_or_insert(value);
        }
        let (mut all, mut level, mut risen) =
            (Self::default(), latest.iter().flatten().sum::<f64>(), 0.0);
        for instant in samples.chunk_by(|a, b| a.0 == b.0) {
            let before = level;
            for &(_, series, value) in instant {
                level += value - latest[series as usize].replace(value).unwrap_or(value);
            }
            risen += (level - before).max(0.0);
            all.times.push(instant[0].0);
            all.levels.push(level);
            all.risen.push(risen);
        }
        let stride = all.times.len().div_ceil(MAX_SLICES).max(1);
        all.at(&Vec::from_iter((0..all.times.len()).step_by(stride)))
    }

    fn at(&self, kept: &[usize]) -> Self {
        let pick = |values: &[f64]| kept.iter().map(|&at| values[at]).collect();
        let times = kept.iter().map(|&at| self.times[at]).collect();
        Self { times, levels: pick(&self.levels), risen: pick(&self.risen) }
    }

    /// The slice that an instant is in.
    pub fn slice_of(&self, ts: i64) -> Option<usize> {
        self.times
            .partition_point(|&time| time < ts)
            .checked_sub(1)
            .filter(|at| at + 1 < self.times.len())
    }
}

#[derive(Debug, Clone)]
pub struct Slices {
    pub readings: Readings,
    /// For each kind of event, its count between each reading and the next.
    pub counts: Vec<Vec<f32>>,
}

pub fn steps(values: &[f64]) -> Vec<f64> {
    values.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() as f64 * share) as usize).or(sorted.last()).copied().unwrap_or(0.0)
}

impl Slices {
    pub fn len(&self) -> usize {
        self.readings.times.len().saturating_sub(1)
    }

    /// With only these readings, which are in order.
    fn at(&self, kept: &[usize]) -> Self {
        let merged = |counts: &Vec<f32>| {
            kept.windows(2).map(|ends| counts[ends[0]..ends[1]].iter().sum()).collect()
        };
        Self { readings: self.readings.at(kept), counts: self.counts.iter().map(merged).collect() }
    }

    /// Only where the logs are, since before and after events happen unseen, and without the start-up.
    pub fn within(&self, first: i64, last: i64) -> Self {
        let times = &self.readings.times;
        let start = times.partition_point(|&time| time <= first).saturating_sub(1);
        let end = (times.partition_point(|&time| time < last) + 1).min(times.len());
        // Starting up can take more than all that follows, and would drown it.
        let sizes = Vec::from_iter(
            steps(&self.readings.levels[start.min(end)..end]).into_iter().map(f64::abs),
        );
        let (early, later) = sizes.split_at(sizes.len() / 20);
        let largest = later.iter().copied().fold(0.0, f64::max);
        let started = early.iter().rposition(|&size| size > 2.0 * largest).map_or(0, |at| at + 1);
        self.at(&Vec::from_iter(start + started..end))
    }

    /// With the readings nearest to the ticks of a coarse clock, in whose middles its events are counted.
    pub fn on_ticks(&self, tick: i64) -> Self {
        let times = &self.readings.times;
        let nearest = |at: &usize| times[*at].saturating_add(tick / 2).div_euclid(tick);
        let miss = |at: &usize| times[*at].abs_diff(nearest(at).saturating_mul(tick));
        let all = Vec::from_iter(0..times.len());
        let kept = all
            .chunk_by(|a, b| nearest(a) == nearest(b))
            .filter_map(|it| it.iter().copied().min_by_key(miss));
        self.at(&kept.collect::<Vec<_>>())
    }

    /// The lowest reading between each fall and the next: what a collector or a spike's end leaves.
    pub fn troughs(&self) -> Self {
        let (levels, steps) = (&self.readings.levels, steps(&self.readings.levels));
        let large_fall = quantile(&steps, 0.005).min(0.0) / 3.0;
        let falls = steps.iter().filter(|&&step| step < large_fall).count();
        let all = Vec::from_iter(0..levels.len());
        let lowest = |block: &[usize]| {
            block.iter().copied().min_by(|&a, &b| levels[a].total_cmp(&levels[b]))
        };
        let kept: Vec<_> = match self.is_sawtooth() {
            true => (1..levels.len()).filter(|&at| steps[at - 1] < large_fall).collect(),
            false => {
                all.chunks((levels.len() / falls.max(1)).clamp(4, 8)).filter_map(lowest).collect()
            }
        };
        self.at(&kept)
    }

    /// Whether it climbs in many steps and falls in few, as a heap with a collector does.
    pub fn is_sawtooth(&self) -> bool {
        let steps = steps(&self.readings.levels);
        let [rises, falls] =
            [1.0, -1.0].map(|sign| steps.iter().filter(|&&step| step * sign > 0.0).count());
        let [risen, fallen] =
            [1.0, -1.0].map(|sign| steps.iter().map(|step| (step * sign).max(0.0)).sum::<f64>());
        rises > 3 * falls && fallen > risen / 2.0
    }

    /// The counts, moved by the few slices that fit `steps` clearly best. A line can be written when its
    /// work ends, and a counter can be late.
    pub fn aligned_counts(&self, steps: &[f64]) -> Vec<Vec<f32>> {
        const MAX_LAG: isize = 12;
        /// In twice the log likelihood.
        const MARGIN: f64 = 25.0;
        let moved = |counts: &[f32], lag: isize| -> Vec<f32> {
            let mean = counts.iter().sum::<f32>() / counts.len() as f32;
            let from = |at: usize| at.checked_add_signed(-lag).and_then(|at| counts.get(at));
            (0..counts.len()).map(|at| from(at).copied().unwrap_or(mean)).collect()
        };
        let centred = |values: Vec<f64>| {
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            values.into_iter().map(|value| value - mean).collect::<Vec<_>>()
        };
        let steps = centred(steps.to_vec());
        let squares = steps.iter().map(|step| step * step).sum::<f64>().max(f64::MIN_POSITIVE);
        let score = |lag: isize| {
            let events = |counts: &Vec<f32>| {
                centred(moved(counts, lag).into_iter().map(f64::from).collect())
            };
            let best = self
                .counts
                .iter()
                .map(|counts| explained(&events(counts), &steps))
                .fold(0.0, f64::max);
            -(steps.len() as f64) * (1.0 - best / squares).max(1e-12).ln()
                - if lag == 0 { 0.0 } else { MARGIN }
        };
        let reach = MAX_LAG.min(steps.len() as isize / 16);
        let lags = (-reach..=reach).map(|lag| (lag, score(lag)));
        let lag = lags.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(lag, _)| lag);
        self.counts.iter().map(|counts| moved(counts, lag)).collect()
    }
}
