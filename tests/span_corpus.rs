//! Other people's span files, against their published counts and against Jaeger and CRISP.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Sandbox, public};

#[test]
#[ignore = "needs ../shared"]
fn span_files_have_their_counts() {
    let counts = [
        ("jaeger/dsb-hotel-load25.tar.zst", "1000,11000"),
        ("jaeger/dsb-media-load150.tar.zst", "1000,27000"),
        ("jaeger/nodejs-ms-clock.tar.zst", "1000,6000"),
        ("jaeger/hotrod-contended.json.zst", "60,3030"),
        ("jaeger/hotrod-2019-single.json", "1,51"),
        ("jaeger/async-no-envelope.json", "1,5"),
        ("otlp/otel-demo-mixed-signals.jsonl.zst", "141,547"),
        ("otlp/go-demo-concatenated.json", "15,45"),
        ("otlp/python-rag-array.json", "1,18"),
        ("otlp/tempo-batches-bookinfo.json", "1,8"),
        ("zipkin/skew.json", "1,4"),
        ("zipkin/yelp.json", "1,16"),
        ("zipkin/envoy.json", "1,1"),
        ("zipkin/messaging-kafka.json", "1,28"),
        ("otlp/unframed.pb", ",19"),
        ("chrome/chromium-big-trace.json.zst", ",933"),
        ("chrome/chromium-main-thread-has-unclosed-slices.json.zst", ",1684"),
        ("chrome/pytorch-alexnet.json.gz", ",868"),
        ("chrome/pytorch-ns-resolution.json.gz", ",45420"),
        ("chrome/clang16-main.json.zst", ",798"),
        ("chrome/clang19-main.json.zst", ",638"),
        ("chrome/too-many-end-events.json", ",2"),
        ("chrome/invalid-x-nesting.json", "2,2"),
    ];
    let sandbox = Sandbox::new();
    for (path, expected) in counts {
        let found = sandbox
            .rows(&[&public(path)], "SELECT count(*), sum(span_count) FROM requests")
            .remove(0);
        assert!(
            found == expected || (expected.starts_with(',') && found.ends_with(expected)),
            "{path}: {found}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn one_trace_in_two_encodings_gives_the_same_rows() {
    let sandbox = Sandbox::new();
    let rows = |path: &str, sql: &str| sandbox.rows(&[&public(path)], sql);
    for table in ["spans", "span_events", "span_links"] {
        let sql = format!("SELECT * EXCLUDE (recording) FROM {table}");
        let json = rows("otlp/otel-demo-mixed-signals.jsonl.zst", &sql);
        for framed in ["framed.pb", "framed-zstd-proto.bin", "framed-zstd-json.bin"] {
            assert!(rows(&format!("otlp/otel-demo-{framed}"), &sql) == json, "{table} of {framed}");
        }
    }
    let sql = "SELECT trace_id, span_id, parent_span_id, service, name, kind, start_ts / 1000, error, attributes['http.status_code'] FROM spans";
    assert_eq!(
        rows("jaeger/authenticate-error.json", sql),
        rows("otlp/authenticate-error-base64.json", sql)
    );
}

/// Microseconds on the critical path, by `[service] operation`.
fn path_times(sandbox: &Sandbox, file: &str) -> BTreeMap<String, i64> {
    let sql = "SELECT '[' || service || '] ' || span_name, sum(duration_ns) / 1000 FROM critical_path(requests) GROUP BY 1";
    let rows = sandbox.rows(&[&public(&format!("jaeger/{file}")), "--no-align-clocks"], sql);
    rows.iter()
        .map(|row| row.rsplit_once(',').unwrap())
        .map(|(name, us)| (name.to_owned(), us.parse().unwrap()))
        .collect()
}

#[test]
#[ignore = "needs ../shared"]
fn span_level_paths_are_those_of_jaeger_and_crisp_where_the_two_agree() {
    let sandbox = Sandbox::new();
    let mut agreed = 0;
    for line in std::fs::read_to_string(public("jaeger/crisp-expected.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let [crisp, jaeger] = ["crisp_exclusive_us", "jaeger_exclusive_us"].map(|key| {
            let times = case[key]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, us)| (name.clone(), us.as_i64().unwrap()));
            times.filter(|(_, us)| *us > 0).collect::<BTreeMap<_, _>>()
        });
        let ours = path_times(&sandbox, case["file"].as_str().unwrap());
        assert_eq!(ours.values().sum::<i64>(), case["root_duration_us"], "{}", case["file"]);
        assert!(crisp != jaeger || ours == crisp, "{}: {ours:?}", case["file"]);
        agreed += usize::from(crisp == jaeger);
    }
    assert_eq!(agreed, 29);

    let table = std::fs::read_to_string(public("jaeger/sets-expected.csv")).unwrap();
    let rows = table.lines().filter_map(|line| line.strip_prefix("dsb-hotel-load150.tar.zst,"));
    let cells = rows.map(|row| row.split(',').collect::<Vec<_>>());
    let expected: BTreeMap<_, _> =
        cells.map(|cells| (cells[0].to_owned(), cells[1].parse().unwrap())).collect();
    assert_eq!(path_times(&sandbox, "dsb-hotel-load150.tar.zst"), expected);
}
