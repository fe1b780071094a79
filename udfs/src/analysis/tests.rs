//! The algorithms against slow and obvious versions of themselves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::nesting::flatten;
use super::period::Period;
use super::threads::{Directory, HostId, Lifetime, Thread};
use super::timeline::{Activity, StateTimes, Timeline, Track};
use crate::schema::{State, Tid};

fn period(limit: i64) -> impl Strategy<Value = Period> {
    (0..limit, 0..limit).prop_map(|(a, b)| Period::new(a.min(b), a.max(b)))
}

fn instants(period: Period) -> std::ops::Range<i64> {
    period.start..period.end
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn without_keeps_the_uncovered_instants(whole in period(60), holes in prop::collection::vec(period(60), 0..6)) {
        let kept: Vec<_> = whole.without(holes.clone()).into_iter().flat_map(instants).collect();
        let is_uncovered = |at: &i64| !holes.iter().any(|hole| instants(*hole).contains(at));
        prop_assert_eq!(kept, instants(whole).filter(is_uncovered).collect::<Vec<_>>());
    }

    #[test]
    fn flatten_gives_each_instant_its_depth(candidates in prop::collection::vec(period(40), 0..30)) {
        let mut nested: Vec<Period> = Vec::new();
        for new in candidates {
            let fits = |old: &Period| new.clip(*old).is_empty() || [new, *old].contains(&new.hull(*old));
            if nested.iter().all(fits) {
                nested.push(new);
            }
        }
        let items = nested.iter().map(|&period| (period, ())).collect();
        let pieces = flatten(items, |outer: Option<usize>, ()| outer.unwrap_or(0) + 1);
        let found: Vec<_> = pieces.iter().flat_map(|&(piece, depth)| instants(piece).map(move |at| (at, depth))).collect();
        let depth = |at| (at, nested.iter().filter(|period| instants(**period).contains(&at)).count());
        prop_assert_eq!(found, (0..40).map(depth).filter(|(_, depth)| *depth > 0).collect::<Vec<_>>());
    }

    #[test]
    fn state_times_count_every_instant(
        rows in prop::collection::vec((0..2_i64, 1..4_i64, 0..State::ALL.len()), 0..400),
        asked in period(1200),
    ) {
        let mut at = 0;
        let rows = rows.into_iter().map(|(gap, length, state)| {
            at += gap + length;
            (Period::new(at - length, at), Activity { state: State::ALL[state], ..Activity::UNKNOWN })
        });
        let mut timeline = Timeline::default();
        timeline.states = Track(rows.collect());
        let (mut found, mut expected) = (StateTimes::default(), StateTimes::default());
        timeline.add_times(asked, &mut found);
        for at in instants(asked) {
            let row = timeline.states.0.iter().find(|(period, _)| instants(*period).contains(&at));
            expected[row.map_or(State::Unknown, |(_, row)| row.state) as usize] += 1;
        }
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn roles_have_no_pool_numbers() {
    let cases = [
        ("worker-3", "worker"),
        ("pool-1-thread-12", "pool-thread"),
        ("kworker/u4:2", "kworker"),
        ("ksoftirqd/0", "ksoftirqd"),
        ("GC Thread#3", "GC Thread"),
        ("jbd2/vda-8", "jbd2/vda"),
        ("python3", "python3"),
        ("42", "42"),
        ("io1", "io"),
        ("io2", "io"),
    ];
    let thread = |tid| Thread { host: HostId(0), tid: Tid(tid) };
    let life = |name: &str| Lifetime {
        start: 0,
        pid: Some(Tid(1)),
        parent: None,
        name: Some(name.into()),
        process: None,
        role: None,
    };
    let directory = Directory::new(
        (0..).zip(cases).map(|(tid, (name, _))| (thread(tid), life(name))).collect(),
    );
    for (tid, (_, role)) in (0..).zip(cases) {
        assert_eq!(directory.at(thread(tid), 0).unwrap().role.as_deref(), Some(role));
    }
}
