#!/usr/bin/env python3
"""Times a whole `tracefusion import` beside `babeltrace2 -o dummy`, which only decodes.

The two run in turn on the same unpacked recording. The exit status is 1 if they count different
numbers of events, or if the import is slower or takes 1 GiB.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
MEMORY_LIMIT = 1024 * MIB

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_bytes: int


def measure(command: Command) -> Cost:
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    wall_s = time.perf_counter() - started
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def summarise(costs: list[Cost]) -> Cost:
    """The median times and the highest peak."""
    return Cost(
        statistics.median(cost.wall_s for cost in costs),
        statistics.median(cost.cpu_s for cost in costs),
        max(cost.peak_bytes for cost in costs),
    )


def output(command: Command) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def count_events(binary: Path, store: Path, recording: Path) -> tuple[int, int]:
    """As read back from the store, and as babeltrace2 counts them."""
    query = "SELECT count(ts) AS n FROM events"
    ours = json.loads(output([binary, store, "--format", "json", "-c", query]))[0]["n"]
    counts = output(["babeltrace2", recording, "-c", "sink.utils.counter", "-p", "step=+0"])
    return ours, sum(map(int, re.findall(r"(\d+) Event messages?", counts)))


def compare(binary: Path, recording: Path, store: Path, runs: int) -> bool:
    ours, theirs = [], []
    # The first round only warms the page cache.
    for _ in range(runs + 1):
        shutil.rmtree(store, ignore_errors=True)
        ours.append(measure([binary, "import", recording, "--into", store]))
        theirs.append(measure(["babeltrace2", recording, "-o", "dummy"]))
    importing, decoding = summarise(ours[1:]), summarise(theirs[1:])
    stored, counted = count_events(binary, store, recording)

    print(f"{'':22}{'wall s':>8}{'CPU s':>8}{'peak MiB':>10}{'events':>12}")
    for name, cost, events in [
        ("tracefusion import", importing, stored),
        ("babeltrace2 -o dummy", decoding, counted),
    ]:
        peak = cost.peak_bytes / MIB
        print(f"{name:22}{cost.wall_s:8.2f}{cost.cpu_s:8.2f}{peak:10.0f}{events:12}")
    print(f"import is {decoding.wall_s / importing.wall_s:.2f} times as fast by the wall clock")
    print(
        f"the store is {size(store) / MIB:.0f} MiB, the recording {size(recording) / MIB:.0f} MiB"
    )
    is_fast = importing.wall_s <= decoding.wall_s
    return stored == counted and is_fast and importing.peak_bytes < MEMORY_LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="an LTTng recording: a directory or archive")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--binary", type=Path, help="by default, a release build of this checkout")
    arguments = parser.parse_args()
    if shutil.which("babeltrace2") is None:
        sys.exit("this benchmark needs babeltrace2: apt-get install babeltrace2")
    if arguments.binary is None:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = arguments.binary or ROOT / "target/release/tracefusion"
    with tempfile.TemporaryDirectory() as scratch:
        recording = arguments.recording
        if not recording.is_dir():
            recording = Path(scratch, "recording")
            recording.mkdir()
            subprocess.run(["tar", "-xf", arguments.recording, "-C", recording], check=True)
        return 0 if compare(binary, recording, Path(scratch, "store"), arguments.runs) else 1


if __name__ == "__main__":
    sys.exit(main())
