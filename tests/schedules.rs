//! Properties that hold on any schedule.

use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::support::simulator::{Simulator, steps};
use crate::support::{Sandbox, assert_time_is_conserved, ctf, number, query};

fn check(lossy: bool) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(u64::from(lossy)), None);
    let mut runner = TestRunner::new(Config {
        cases: 16,
        max_shrink_iters: 0,
        rng_seed,
        failure_persistence,
        ..Config::default()
    });
    let followed = std::cell::Cell::new(0.0);
    let result = runner.run(&steps(), |steps| {
        let simulator = Simulator::run(&steps, lossy);
        let sandbox = Sandbox::new();
        ctf::write(&sandbox.path("run"), &simulator.script);
        runtime.block_on(async {
            let engine = sandbox.engine(&["run"]).await;
            assert_time_is_conserved(&engine).await;
            for row in query(&engine, "FROM thread_states").await {
                assert_is_true(&row, &simulator, lossy);
            }
            followed.set(
                followed.get()
                    + number(&engine, "SELECT count(blamed_tid) FROM critical_path(requests)")
                        .await,
            );
        });
        Ok(())
    });
    // The steps are too many to read, and the seed repeats them.
    result.unwrap_or_else(|error| panic!("{}", error.to_string().lines().next().unwrap()));
    assert!(followed.get() > 100.0, "the schedules hardly make one thread wait for another");
}

fn assert_is_true(row: &Value, simulator: &Simulator, lossy: bool) {
    let [tid, start, end] =
        ["tid", "start_ts", "end_ts"].map(|column| row[column].as_u64().unwrap());
    let state = row["state"].as_str().unwrap();
    if lossy && state == "unknown" {
        return;
    }
    let history = simulator.history(tid as usize);
    let first = history.partition_point(|truth| truth.since <= start) - 1;
    for truth in history[first..].iter().take_while(|truth| truth.since < end) {
        // Between two losses, nothing may show whether a thread is in a system call.
        let is_unsettled = lossy && (state, truth.state) == ("running", "syscall");
        assert!(state == truth.state || is_unsettled, "{row} but {truth:?}");
        if state == "blocked" && !(lossy && row["reason"] == "unknown") {
            let ended_by = (
                row["reason"].as_str().unwrap(),
                row["waker_tid"].as_u64().map(|tid| tid as usize),
            );
            assert_eq!(ended_by, truth.ended_by.unwrap_or(("unknown", None)), "{row}");
        }
    }
}

#[test]
fn states_are_what_the_threads_did_and_time_is_conserved() {
    check(false);
}

#[test]
fn with_losses_states_are_true_or_unknown_and_time_is_conserved() {
    check(true);
}
