"""Runs commands in turn, measures them, and judges the figures."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

MIB = 1 << 20

Arguments = Sequence[str | Path]


@dataclass(frozen=True)
class Command:
    name: str
    arguments: Arguments
    # Removed before each run.
    outputs: Sequence[Path] = ()
    cores: int | None = None
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    name: str
    wall_s: float
    cpu_s: float
    peak_mib: float
    output: str

    def __str__(self) -> str:
        return f"{self.name:38}{self.wall_s:9.3f} s{self.cpu_s:9.3f} s CPU{self.peak_mib:7.0f} MiB"


def run(command: Command, keeps_output: bool = True) -> Cost:
    for path in command.outputs:
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[: command.cores])
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        stdout = output if keeps_output else subprocess.DEVNULL
        started = time.perf_counter()
        child = subprocess.Popen(
            command.arguments, stdout=stdout, stderr=errors, env=os.environ | command.environment
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - started
        os.sched_setaffinity(0, allowed)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{command.name} failed: {errors.read()[-2000:]}")
        return Cost(
            command.name,
            wall_s,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss / 1024,
            output.read(),
        )


def alternate(commands: Sequence[Command], runs: int, keeps_output: bool = True) -> list[Cost]:
    """Prints and returns each command's median times and highest peak."""
    rounds = [[run(command, keeps_output) for command in commands] for _ in range(runs)]
    costs = [
        Cost(
            own[0].name,
            statistics.median(cost.wall_s for cost in own),
            statistics.median(cost.cpu_s for cost in own),
            max(cost.peak_mib for cost in own),
            own[0].output,
        )
        for own in zip(*rounds, strict=True)
    ]
    for cost in costs:
        print(f"      {cost}", flush=True)
    return costs


def output_of(*arguments: str | Path) -> str:
    return run(Command(str(arguments[0]), arguments)).output


def size_mib(path: Path) -> float:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) / MIB


Verdicts = Iterator[tuple[str, bool]]


def at_least(what: str, value: float, target: float) -> tuple[str, bool]:
    return f"{what}: {value:.2f}, at least {target}", value >= target


def at_most(what: str, value: float, target: float) -> tuple[str, bool]:
    return f"{what}: {value:.3g}, at most {target:.3g}", value <= target


def agree(ours: object, theirs: object) -> tuple[str, bool]:
    return (
        ("the answers agree", True)
        if ours and ours == theirs
        else (f"{ours!s:.300} is not {theirs!s:.300}", False)
    )


def report(parts: Iterable[tuple[str, Verdicts]]) -> int:
    """Prints the verdicts as they come, and returns the exit status."""
    failures = 0
    for name, verdicts in parts:
        print(name, flush=True)
        for text, is_met in verdicts:
            print(f"{'ok' if is_met else 'FAIL':6}{text}", flush=True)
            failures += not is_met
    return int(failures > 0)
