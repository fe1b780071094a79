#!/usr/bin/env python3
"""Scores the diagnoses on recordings whose faults are known.

The exit status is 1 if a score is worse than required. It needs `tar` with zstd, and the
recordings in ../shared.
"""

import argparse
import csv
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared/traces"
OVER_LIMIT = 3
HALVINGS = 200
POD_TO_SERVICE = """service=regexp_replace("PodName", '-[^-]+-[^-]+$', '')"""

Row = dict[str, Any]
T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Score:
    name: str
    found: str
    passed: bool


@dataclass(frozen=True)
class Fault:
    """A recording, with what its first causes must be. Its busy but harmless threads are decoys."""

    name: str
    causes: list[Row]
    runs: tuple[str, ...] = ("",)


def cause(kind: str, thread: str | None, function: str | None, **more: str) -> Row:
    return {"cause": kind, "blamed_thread": thread, "function": function, **more}


LOCK = cause("lock", "indexer", "rebuild_index")
PREEMPTION = cause("preemption", "telemetry", "aggregate_samples")
VERSIONS = ("v1", "v2")
DECOYS = {"indexer", "telemetry"}
FAULTS = [
    Fault("mutex", [LOCK]),
    Fault("sleep", [cause("sleep", None, "await_snapshot")]),
    Fault("preempt", [PREEMPTION]),
    Fault("disk", [cause("disk", "backup", "write_archive")]),
    Fault("cpu", [cause("cpu", None, "check_duplicates", change="slower")], VERSIONS),
    Fault(
        "cache",
        [cause("thread", "conn", "read_page", change="more_often", blamed_process="dbd")],
        VERSIONS,
    ),
    Fault(
        "parallel",
        [cause("disk", None, "read_page", change="less_parallel", span_name="fetch")],
        VERSIONS,
    ),
    Fault("rpc", [LOCK | {"host": "stock-1"}]),
    Fault("mutex-ftrace", [cause("lock", "indexer", None)]),
    Fault("mutex-perf", [LOCK]),
    Fault("bench", [LOCK]),
    Fault("mild-lock", [LOCK]),
    Fault("mild-preempt", [PREEMPTION]),
    Fault("mild-cpu", [cause("cpu", None, "expand_templates", change="slower")], VERSIONS),
    Fault("two-causes", [LOCK, PREEMPTION]),
    Fault("chain", [cause("lock", "indexer", "read_page")]),
    Fault(
        "remote-preempt", [cause("preemption", "transcoder", "aggregate_samples", host="stock-1")]
    ),
    Fault("quota", [{"cause": "throttled", "blamed_thread": None}]),
    Fault("deadline", [LOCK]),
]


class Bench:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary = binary
        self.scratch = scratch

    def unpack(self, archive: Path) -> None:
        subprocess.run(["tar", "--zstd", "-xf", archive, "-C", self.scratch], check=True)

    def run(self, *arguments: str | Path) -> tuple[str, bool]:
        """Returns the output, and whether `--fail-over` tripped."""
        environment = os.environ | {"TRACEFUSION_CACHE_DIR": str(self.scratch / "cache-store")}
        done = subprocess.run(
            [self.binary, *arguments],
            cwd=self.scratch,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode not in (0, OVER_LIMIT):
            sys.exit(f"{str(arguments)[:300]} failed: {done.stderr}")
        return done.stdout, done.returncode == OVER_LIMIT

    def rows(self, *arguments: str | Path) -> tuple[list[Row], bool]:
        output, tripped = self.run(*arguments, "--format", "json")
        return json.loads(output), tripped


def in_parallel(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def among(trace_ids: Iterable[str]) -> str:
    return "trace_id IN (" + ", ".join(f"'{trace_id}'" for trace_id in trace_ids) + ")"


def matches(row: Row, wanted: Row) -> bool:
    return bool(row["significant"]) and all(row[key] == value for key, value in wanted.items())


def described(row: Row) -> str:
    names = (row[key] for key in ("cause", "blamed_thread", "function") if row[key])
    return f"{' '.join(names)} {row['share']:.0%}"


def planted_ns(truth: Row, requests: list[Row]) -> float:
    """A burst delays a request by no more than the kernel counted it as waiting for a CPU."""
    is_burst = truth["kind"] == "preemption"
    limits = {request["trace_id"]: request["runqueue_ns"] for request in requests if is_burst}
    delays = ((request["delay_ns"], request["trace_id"]) for request in truth["affected"])
    return float(sum(min(delay, limits.get(trace_id, delay)) for delay, trace_id in delays))


def score_fault(bench: Bench, fault: Fault) -> Score:
    own = ROOT / f"benches/recordings/{fault.name}.tar.zst"
    bench.unpack(own if own.exists() else SHARED / f"lab/{fault.name}.tar.zst")
    paths = [f"{fault.name}/{run}" for run in fault.runs]
    rows, _ = bench.rows("why", *paths)
    first = rows[: len(fault.causes)]
    passed = len(first) == len(fault.causes) and all(map(matches, first, fault.causes))
    decoys = DECOYS - {wanted["blamed_thread"] for wanted in fault.causes}
    decoy_share = max((row["share"] for row in rows if row["blamed_thread"] in decoys), default=0)
    found = f"{', '.join(map(described, first))}; decoys {max(decoy_share, 0):.0%}"

    # Given the requests that were truly delayed, each cause must have about its planted size.
    answer = json.loads((bench.scratch / fault.name / "truth.json").read_text())
    planted = answer["causes"]
    delayed = {request["trace_id"] for truth in planted for request in truth["affected"]}
    if delayed and len(paths) == 1:
        rows, _ = bench.rows("why", *paths, "--target", among(sorted(delayed)))
    for wanted, truth in zip(fault.causes, planted, strict=False):
        mean_ns = planted_ns(truth, answer["runs"][-1]["requests"]) / len(delayed)
        ratio = sum(row["delta_ns"] for row in rows if matches(row, wanted)) / mean_ns
        found += f"; {ratio:.0%} of the planted delay"
        passed &= abs(ratio - 1) <= 0.15
    return Score(fault.name, found, passed and decoy_share <= 0.05)


def planted_faults(bench: Bench) -> Iterator[Score]:
    yield from in_parallel(lambda fault: score_fault(bench, fault), FAULTS)
    bench.unpack(SHARED / "lab/lossy.tar.zst")
    first = bench.rows("why", "lossy")[0][0]
    is_honest = "events were lost" in bench.run("why", "lossy")[0]
    yield Score(
        "lossy",
        described(first),
        is_honest and (matches(first, LOCK) or first["cause"] == "unknown"),
    )


def false_alarms(bench: Bench) -> Iterator[Score]:
    bench.unpack(SHARED / "lab/null.tar.zst")
    is_quiet = "No single cause stands out" in bench.run("why", "null")[0]
    yield Score("null", "no cause stands out" if is_quiet else "names a cause", is_quiet)
    for name, path in (
        ("null", "null"),
        ("dsb-hotel-load150", SHARED / "public/jaeger/dsb-hotel-load150.tar.zst"),
    ):
        ids = [
            row["trace_id"]
            for row in bench.rows(path, "-c", "SELECT trace_id FROM requests ORDER BY 1")[0]
        ]

        def alarms(seed: int, path: str | Path = path, ids: list[str] = ids) -> bool:
            half = random.Random(seed).sample(ids, len(ids) // 2)
            rows, tripped = bench.rows("why", path, "--target", among(half), "--fail-over", "1%")
            return tripped or any(row["significant"] for row in rows)

        count = sum(in_parallel(alarms, range(HALVINGS)))
        yield Score(f"halvings of {name}", f"{count} of {HALVINGS} raise an alarm", count <= 16)


def hotrod(bench: Bench) -> Iterator[Score]:
    cases = [
        (
            "serial",
            "contended",
            {"service": "mysql", "span_name": "SQL SELECT", "change": "slower"},
        ),
        (
            "serial-pool-10",
            "serial",
            {"service": "route", "span_name": "HTTP GET /route", "change": "less_parallel"},
        ),
    ]
    for baseline, target, wanted in cases:
        paths = [SHARED / f"public/jaeger/hotrod-{name}.json.zst" for name in (baseline, target)]
        first = bench.rows("why", *paths)[0][0]
        found = f"{' '.join(str(first[key]) for key in wanted)} {first['share']:.0%}"
        yield Score(f"HotROD {baseline}, {target}", found, matches(first, wanted))


def rank_case(bench: Bench, case: Row) -> tuple[list[int], bool]:
    """Returns the guilty service's rank by each method, and whether the gate tripped."""
    arguments = [
        f"before={case['reference_file']}",
        f"after={case['trace_file']}",
        "--map",
        POD_TO_SERVICE,
    ]
    groups = ", ".join(
        f"(SELECT * FROM requests WHERE recording = '{name}')" for name in ("before", "after")
    )
    ranks = []
    for method in ("path", "spectrum"):
        rows, _ = bench.rows(*arguments, "-c", f"FROM suspects({groups}, method => '{method}')")
        score = next((row["score"] for row in rows if row["service"] == case["service"]), None)
        # A tie counts against it.
        ranks.append(sys.maxsize if score is None else sum(row["score"] >= score for row in rows))
    return ranks, bench.rows("why", *arguments, "--fail-over", "10%")[1]


def microservices(bench: Bench) -> Iterator[Score]:
    for archive in (SHARED / "public/rca").glob("*.tar.zst"):
        bench.unpack(archive)
    with open(SHARED / "public/rca/labels.tsv", newline="") as labels:
        cases = list(csv.DictReader(labels, delimiter="\t"))
    results = list(zip(cases, in_parallel(lambda case: rank_case(bench, case), cases), strict=True))
    faulty = [result for case, result in results if case["fault"] != "none"]
    healthy = [result for case, result in results if case["fault"] == "none"]
    for at, (method, least) in enumerate((("path", (32, 34)), ("spectrum", (19, 26)))):
        first, top_three = (sum(ranks[at] <= k for ranks, _ in faulty) for k in (1, 3))
        found = f"first in {first} of {len(faulty)}, in the top three in {top_three}"
        yield Score(f"suspects by {method}", found, first >= least[0] and top_three >= least[1])
    caught, false = (sum(tripped for _, tripped in group) for group in (faulty, healthy))
    found = (
        f"trips on {caught} of {len(faulty)} faults, and {false} of {len(healthy)} healthy cases"
    )
    yield Score("--fail-over 10%", found, caught >= 27 and false <= 1)


def grouping(bench: Bench, case: Path, templates: list[Row]) -> float:
    """The share of lines whose template has exactly the lines of their true one."""
    patterns = [re.compile(template["regex"]) for template in templates]
    pairs: Counter[tuple[int, str]] = Counter()
    for row in bench.rows(case, "-c", "SELECT template_id, message FROM logs")[0]:
        found = (at for at, pattern in enumerate(patterns) if pattern.search(row["message"]))
        if (true := next(found, None)) is not None:
            pairs[true, row["template_id"]] += 1
    trues, ours = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    right = sum(lines for (true, our), lines in pairs.items() if trues[true] == ours[our] == 1)
    return right / sum(template["count"] for template in templates)


def memory_case(bench: Bench, case: Path) -> Score:
    truth = json.loads((case / "truth.json").read_text())
    rows, _ = bench.rows("why", case, "--counter", truth["counter"])
    flagged = [row for row in rows if row["significant"]]
    guilty = [
        row
        for row in flagged[: len(truth["guilty"])]
        if row["kind"] == truth["kind"]
        and any(re.search(event["regex"], row["example"]) for event in truth["guilty"])
    ]
    found = f"{len(guilty)} of {len(truth['guilty'])} first, {len(flagged) - len(guilty)} others"
    found += "".join(f", {row['effect']:,.0f} B" for row in guilty)
    grouped = grouping(bench, case, truth["templates"]) if truth["templates"] else None
    found += "" if grouped is None else f", {grouped:.1%} of lines grouped"
    is_right = len(flagged) == len(guilty) == len(truth["guilty"])
    return Score(case.name, found, is_right and (grouped is None or grouped >= 0.95))


def memory_cases(bench: Bench, directory: Path) -> list[Score]:
    cases = sorted(truth.parent for truth in directory.resolve().glob("*/truth.json"))
    if not cases:
        sys.exit(f"{directory} has no cases")
    return in_parallel(lambda case: memory_case(bench, case), cases)


def memory(bench: Bench) -> Iterator[Score]:
    own = Bench(bench.binary, bench.scratch / "memory")
    own.scratch.mkdir()
    for directory in (SHARED / "memory", ROOT / "benches/recordings/memory"):
        for archive in directory.glob("*.tar.zst"):
            own.unpack(archive)
    yield from memory_cases(own, own.scratch)


PARTS = {
    part.__name__: part for part in (planted_faults, false_alarms, hotrod, microservices, memory)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/tracefusion")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument(
        "--memory",
        type=Path,
        metavar="DIR",
        help="score only the cases of logs and counters in DIR",
    )
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.binary.resolve(), Path(scratch))
        parts = [PARTS[part](bench) for part in options.only or PARTS]
        for scores in [memory_cases(bench, options.memory)] if options.memory else parts:
            for score in scores:
                print(
                    f"{'ok' if score.passed else 'FAIL':4}  {score.name:30}  {score.found}",
                    flush=True,
                )
                failed |= not score.passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
