#!/usr/bin/env python3
"""Measures what a store on S3 costs, and tries to make stores lose or mix recordings.

It needs minio, duckdb and zstd on the PATH, and the recordings in ../shared. The exit status is 1 if a
target is missed.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from proxy import Proxy, environment, minio
from timing import MIB, Verdicts, agree, at_most, report, size_mib

ROOT = Path(__file__).resolve().parent.parent
SPANS = ROOT / "tests/fixtures/spans.otlp.jsonl"
# Reads every column of three tables, so that any missing or damaged file of theirs shows.
CONTENTS = """SELECT recording, count(*) AS n FROM (
    SELECT recording FROM (SELECT DISTINCT * EXCEPT (attributes, resource) FROM spans)
    UNION ALL SELECT recording FROM thread_states WHERE start_ts > 0
    UNION ALL SELECT recording FROM events WHERE ts > 0) GROUP BY 1"""
ON_ONE_RECORDING = (
    "SELECT name, count(*), avg(duration_ns) FROM spans WHERE recording = 'r500' GROUP BY 1",
    "SELECT count(*) FROM events('sched_switch') WHERE recording = 'r500'",
    "SELECT count(*) FROM critical_path((FROM requests WHERE recording = 'r500'))",
    (
        "WITH s AS (FROM split_slow((FROM requests WHERE recording = 'r500')))"
        " FROM explain_diff((FROM s WHERE NOT is_slow), (FROM s WHERE is_slow))"
    ),
)


@dataclass(frozen=True)
class Trial:
    binary: Path
    work: Path
    proxy: Proxy
    kills: int

    def start(self, *arguments: str | Path, is_direct: bool = False) -> subprocess.Popen[str]:
        variables = environment(self.proxy.upstream if is_direct else self.proxy.port)
        variables |= {"TRACEFUSION_CACHE_DIR": str(self.work / "cache"), "TMPDIR": str(self.work)}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [self.binary, *arguments], env=variables, stdout=pipe, stderr=pipe, text=True
        )

    def run(self, *arguments: str | Path, is_direct: bool = False) -> str:
        process = self.start(*arguments, is_direct=is_direct)
        output, errors = process.communicate()
        if process.returncode != 0:
            sys.exit(f"{arguments} failed: {errors}")
        return output or errors

    def contents(self, store: str | Path) -> dict[str, int]:
        rows = json.loads(self.run(store, "--format", "json", "-c", CONTENTS))
        return {row["recording"]: row["n"] for row in rows}

    def cost(self, store: str, *queries: str) -> tuple[int, int]:
        """The requests and the bytes of a process that runs these."""
        requests, bytes_out = self.proxy.requests, self.proxy.bytes_out
        self.run(store, "-c", "; ".join(["SELECT 1", *queries]))
        return self.proxy.requests - requests, self.proxy.bytes_out - bytes_out

    def unpacked(self, archive: Path) -> Path:
        directory = self.work / archive.name.removesuffix(".tar.zst")
        if not directory.exists():
            subprocess.run(["tar", "--zstd", "-xf", archive, "-C", self.work], check=True)
        return directory

    def mutex(self) -> Path:
        return self.unpacked(ROOT / "examples/mutex.tar.zst")

    def stores(self, name: str) -> Iterator[tuple[str, str]]:
        yield "on disk", str(self.work / "stores" / name)
        yield "on S3", f"s3://traces/{name}"

    def sizes(self) -> tuple[int, int]:
        """What `contents` finds in the large input and in the small one."""
        return self.contents(self.mutex())["mutex"], self.contents(SPANS)["spans"]


def many_recordings(trial: Trial) -> Verdicts:
    store, mutex = "s3://traces/many", trial.mutex()
    with ThreadPoolExecutor(2) as pool:
        arguments = ("import", mutex, "--into", store, "--name")
        list(pool.map(lambda n: trial.run(*arguments, f"r{n}", is_direct=True), range(1000)))
    opening = trial.cost(store)[0]
    for query in ON_ONE_RECORDING:
        once = trial.cost(store, query)[0]
        yield at_most(f"requests for {query}", once - opening, 20)
        yield at_most("requests when it is run again", trial.cost(store, query, query)[0] - once, 0)
    trial.proxy.delay_s, times = 0.02, []
    for _ in range(5):
        started = time.perf_counter()
        trial.cost(store)
        times.append(time.perf_counter() - started)
    trial.proxy.delay_s = 0
    yield at_most(f"seconds to open, in {opening} requests of 20 ms more", sorted(times)[2], 2)


def one_path(trial: Trial) -> Verdicts:
    bench = trial.unpacked(ROOT / "../shared/traces/lab/bench.tar.zst")
    (_, local), (_, store) = trial.stores("bench")
    for into in (local, store):
        trial.run("import", bench, "--into", into)
    sample = "SELECT trace_id FROM requests ORDER BY trace_id LIMIT 20"
    shares = []
    for row in json.loads(trial.run(local, "--format", "json", "-c", sample)):
        query = f"FROM critical_path((FROM requests WHERE trace_id = '{row['trace_id']}'))"
        shares.append(trial.cost(store, query)[1] / MIB / size_mib(Path(local)))
    yield agree(trial.run(store, "-c", query), trial.run(local, "-c", query))
    yield at_most("share of the bytes fetched for one path, at worst of 20", max(shares), 0.05)


def killed(trial: Trial) -> Verdicts:
    chance, (large, small) = random.Random(7), trial.sizes()
    for where, store in trial.stores("killed"):
        started = time.perf_counter()
        trial.run("import", trial.mutex(), "--into", store, "--name", "first")
        whole_s, known = time.perf_counter() - started, {"first": large}
        kills = faults = leftovers = 0
        while kills < trial.kills:
            name = f"r{chance.randrange(3)}"
            if known.get(name) == large and chance.random() < 0.5:
                trial.run("remove", name, "--from", store)
                del known[name]
            elif known.get(name) == large:
                trial.run("import", SPANS, "--into", store, "--name", name, "--replace")
                known[name] = small
            process = trial.start(
                "import", trial.mutex(), "--into", store, "--name", name, "--replace"
            )
            time.sleep(whole_s * chance.uniform(0, 1.5) ** 0.5)
            process.kill()
            is_done = "Imported" in process.communicate()[1]
            # A commit that was on its way may still arrive.
            time.sleep(0.05)
            found = trial.contents(store)
            faults += found != known | {name: large} and (is_done or found != known)
            known, kills = found, kills + (not is_done)
            leftovers += kills % 2 == 0 and "Deleted" in trial.run(
                "clean", store, "--older-than", "0s"
            )
        yield at_most(
            f"{where}, wrong states after {kills} kills ({leftovers} cleanings found files)",
            faults,
            0,
        )
        trial.run("clean", store, "--older-than", "0s")
        yield agree(trial.contents(store), known)
        kept = Path(store) if where == "on disk" else trial.work / "minio/data/traces/killed"
        yield agree(len(list((kept / "recordings").iterdir())), len(known))


def writers(trial: Trial) -> Verdicts:
    """Eight at once, beside a cleaner and a reader, while a tenth of the requests fail."""
    large, small = trial.sizes()
    trial.proxy.failing = 0.1
    for where, store in trial.stores("shared"):
        known: dict[str, object] = {}
        for turn in range(max(1, trial.kills // 50)):
            names = [f"own{turn}-{n}" for n in range(8)]
            trial.run("import", SPANS, "--into", store, "--name", "replaced", "--replace")
            for own, options in (
                (names, []),
                ([f"same{turn}"] * 8, []),
                (["replaced"] * 8, ["--replace"]),
            ):
                arguments = ("--into", store, *options, "--name")
                inputs = [(SPANS, small), (trial.mutex(), large)] * 4
                running = [
                    trial.start("import", it[0], *arguments, n)
                    for it, n in zip(inputs, own, strict=True)
                ]
                seen = {small}
                while any(process.poll() is None for process in running):
                    trial.run("clean", store)
                    seen |= set(trial.contents(store).values())
                errors = [process.communicate()[1] for process in running]
                won = [at for at, process in enumerate(running) if process.returncode == 0]
                told = sum(bool(re.search("already|meanwhile", text)) for text in errors)
                found = trial.contents(store)
                known |= {own[at]: inputs[at][1] for at in won}
                if options:
                    # One that begins after another has ended replaces that.
                    known["replaced"] = found["replaced"]
                    is_right = found["replaced"] in {inputs[at][1] for at in won}
                else:
                    is_right = len(won) == len(set(own))
                is_right &= found == {"replaced": small} | known | {"replaced": found["replaced"]}
                is_right &= len(won) + told == 8 and seen <= {small, large}
                yield (
                    f"{where}, of 8 writers of {own[0]} {len(won)} won and {told} were told",
                    is_right,
                )
    yield f"{trial.proxy.failures} requests were failed", trial.proxy.failures > 0
    trial.proxy.failing = 0


def duckdb(trial: Trial) -> Verdicts:
    """The query in the manual."""
    manual = (ROOT / "docs/store.md").read_text()
    sql, store = manual.split("```duckdb\n")[1].split("```")[0], trial.work / "runs"
    for name in ("a", "b", "a"):
        trial.run(
            "import",
            trial.mutex() if name == "a" else SPANS,
            "--into",
            store,
            "--name",
            name,
            "--replace",
        )
    for table in ("spans", "requests", "thread_states", "calls", "events"):
        command = ["duckdb", "-json", "-c", sql.replace("'spans'", f"'{table}'")]
        theirs = subprocess.run(command, cwd=store, capture_output=True, check=True).stdout
        ours = f"SELECT recording, count(*) AS n FROM {table} GROUP BY 1 ORDER BY 1"
        yield agree(
            json.loads(trial.run(store, "--format", "json", "-c", ours)), json.loads(theirs)
        )


def main() -> int:
    parts = {part.__name__: part for part in (duckdb, killed, writers, one_path, many_recordings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/tracefusion")
    parser.add_argument("--kills", type=int, default=200, help="on disk, and again on S3")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, minio(Path(work) / "minio") as proxy:
        trial = Trial(arguments.binary.resolve(), Path(work), proxy, arguments.kills)
        return report((name, parts[name](trial)) for name in arguments.parts or parts)


if __name__ == "__main__":
    sys.exit(main())
