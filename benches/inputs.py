#!/usr/bin/env python3
"""Makes an input of `speed.py`: inputs.py NAME DIRECTORY."""

import io
import json
import random
import re
import struct
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared/traces"
EPOCH_NS = 1_700_000_000 * 10**9


def unpacked(archive: Path) -> bytes:
    return subprocess.run(["zstd", "-dc", archive], check=True, capture_output=True).stdout


def bench(into: Path) -> None:
    archive = SHARED / "lab/bench.tar.zst"
    subprocess.run(
        ["tar", "--zstd", "-xf", archive, "--strip-components=1", "-C", into], check=True
    )


def places_of(words: set[int], stream: bytes) -> Iterator[int]:
    for skip in range(8):
        view = memoryview(stream)[skip : skip + (len(stream) - skip) // 8 * 8].cast("Q")
        yield from (skip + 8 * at for at, word in enumerate(view) if word in words)


def repeat(source: Path, into: Path, times: int = 10) -> None:
    """Copies an LTTng recording and its spans, each time later and with other trace ids."""
    spans = (source / "spans.otlp.jsonl").read_bytes()
    instants = [int(digits) for digits in re.findall(rb'UnixNano":\s*"(\d+)', spans)]
    period = max(instants) - min(instants) + 10**10
    low_halves = {int(digits, 16) for digits in re.findall(rb'"traceId":\s*"\w{16}(\w{16})', spans)}

    def later(text: bytes, before: bytes, copy: int) -> bytes:
        return re.sub(
            b"(" + before + rb")(\d+)",
            lambda found: b"%s%d" % (found[1], int(found[2]) + copy * period),
            text,
        )

    def with_other_ids(text: bytes, copy: int) -> bytes:
        return re.sub(
            rb'("traceId":\s*"\w{30})(\w\w)',
            lambda found: b"%s%02x" % (found[1], int(found[2], 16) ^ copy),
            text,
        )

    for file in (path for path in source.rglob("*") if path.is_file()):
        content = file.read_bytes()
        places = (
            list(places_of(low_halves, content)) if "ust" in file.parts[len(source.parts) :] else []
        )
        for copy in range(times):
            target = into / str(copy) / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            if file.name == "metadata":
                target.write_bytes(later(content, rb"\soffset = ", copy))
            elif file.name == "spans.otlp.jsonl":
                target.write_bytes(with_other_ids(later(content, rb'UnixNano":\s*"', copy), copy))
            elif places:
                changed = bytearray(content)
                for place in places:
                    changed[place] ^= copy
                target.write_bytes(changed)
            else:
                target.hardlink_to(file)


WIDE_METADATA = f"""/* CTF 1.8 */
typealias integer {{ size = 32; align = 8; }} := u32;
typealias integer {{ size = 64; align = 8; }} := u64;
typealias integer {{ size = 8; align = 8; encoding = UTF8; }} := letter;
trace {{ major = 1; minor = 8; byte_order = le; uuid = "00000000-0000-4000-8000-000000000001";
    packet.header := struct {{ u32 magic; }}; }};
env {{ hostname = "wide"; domain = "kernel"; tracer_name = "lttng-modules"; kernel_release = "6.1.0"; }};
clock {{ name = monotonic; uuid = "00000000-0000-4000-8000-000000000002"; offset = {EPOCH_NS}; }};
typealias integer {{ size = 64; align = 8; map = clock.monotonic.value; }} := time;
stream {{
    packet.context := struct {{ time timestamp_begin; time timestamp_end; u64 packet_size; u32 cpu_id; }};
    event.header := struct {{ u32 id; time timestamp; }};
}};
event {{ id = 0; name = sched_switch; fields := struct {{
    letter prev_comm[16]; u32 prev_tid; u64 prev_state; letter next_comm[16]; u32 next_tid; }}; }};
event {{ id = 1; name = sched_waking; fields := struct {{ letter comm[16]; u32 tid; u32 target_cpu; }}; }};
event {{ id = 2; name = syscall_entry_futex; fields := struct {{ u64 uaddr; }}; }};
event {{ id = 3; name = syscall_exit_futex; fields := struct {{ u64 ret; }}; }};
event {{ id = 4; name = syscall_entry_read; fields := struct {{ u64 fd; }}; }};
event {{ id = 5; name = syscall_exit_read; fields := struct {{ u64 ret; }}; }};
event {{ id = 6; name = irq_handler_entry; fields := struct {{ u32 irq; }}; }};
"""


def wide(into: Path, cpus: int = 64, threads: int = 8000, turns: int = 250) -> None:
    """In each turn on each CPU, a worker serves a request, and waits for a lock that another thread holds."""
    (into / "kernel").mkdir()
    (into / "kernel/metadata").write_text(WIDE_METADATA)
    chance, spans, turn_ns = random.Random(1), [], 4_000_000
    for cpu in range(cpus):
        events, pool = io.BytesIO(), range(1000 + cpu, 1000 + threads, cpus)

        def add(
            kind: int, ts: int, layout: str, *fields: int | bytes, events: io.BytesIO = events
        ) -> None:
            events.write(struct.pack("<IQ" + layout, kind, ts, *fields))

        for turn in range(turns):
            worker, holder = (pool[(2 * turn + at) % len(pool)] for at in (0, 1))
            start = turn * turn_ns + chance.randrange(1000, 500_000)
            held = 3_000_000 if chance.random() < 0.1 else chance.randrange(100_000, 200_000)
            for at, (tid, ts) in enumerate(((worker, start), (holder, start + 100_000))):
                add(1, ts - 500, "16sII", b"worker", tid, cpu)
                if at:
                    add(2, ts - 400, "Q", 0x1000 + cpu)
                add(0, ts, "16sIQ16sI", b"worker", worker if at else 0, at, b"worker", tid)
                for read in range(10):
                    add(4, ts + 5000 * read + chance.randrange(1, 2000), "Q", 3)
                    add(5, ts + 5000 * read + chance.randrange(2000, 4000), "Q", 64)
            end = start + 100_000 + held
            add(1, end - 500, "16sII", b"worker", worker, cpu)
            add(0, end, "16sIQ16sI", b"worker", holder, 1, b"worker", worker)
            add(3, end + 500, "Q", 0)
            add(0, end + 2000, "16sIQ16sI", b"worker", worker, 1, b"idle", 0)
            spans.append(
                {
                    "traceId": f"{chance.getrandbits(128):032x}",
                    "spanId": f"{chance.getrandbits(64):016x}",
                    "name": "request",
                    "startTimeUnixNano": str(EPOCH_NS + start + 1),
                    "endTimeUnixNano": str(EPOCH_NS + end + 1000),
                    "attributes": [{"key": "thread.id", "value": {"intValue": worker}}],
                }
            )
        header = struct.pack(
            "<IQQQI", 0xC1FC1FC1, 0, turns * turn_ns, 8 * (32 + events.tell()), cpu
        )
        (into / f"kernel/channel_{cpu}").write_bytes(header + events.getvalue())
    documents = ({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in spans)
    (into / "spans.otlp.jsonl").write_text(
        "".join(json.dumps(document) + "\n" for document in documents)
    )


def copies(template: str, spans: int, total: int) -> Iterator[bytes]:
    """The template over and over, with the last digits of its trace ids and the first of its times changed."""
    marked = re.sub(r'("trace(?:ID|Id)":"\w+)\w{5}"', r'\1@id@"', template)
    marked = re.sub(r'((?:"startTime"|"timestamp"|UnixNano"):"?)\d{6}', r"\1@ts@", marked)
    text = marked.encode()
    for copy in range(round(total / spans)):
        yield text.replace(b"@id@", b"%05x" % copy).replace(b"@ts@", b"%d" % (160_000 + copy))


def compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def otlp(into: Path, total: int) -> None:
    """The OpenTelemetry demo's spans, as its collector wrote them."""
    lines = unpacked(SHARED / "public/otlp/otel-demo-mixed-signals.jsonl.zst").splitlines()
    documents = [document for document in map(json.loads, lines) if "resourceSpans" in document]
    template = "".join(compact(document) + "\n" for document in documents)
    with open(into / "spans.jsonl", "wb") as file:
        file.writelines(copies(template, template.count('"endTimeUnixNano"'), total))


def jaeger(into: Path, total: int) -> None:
    """DeathStarBench's hotel traces, as answers of Jaeger's API."""
    traces = []
    with tarfile.open(
        fileobj=io.BytesIO(unpacked(SHARED / "public/jaeger/dsb-hotel-load150.tar.zst"))
    ) as archive:
        for file in filter(None, map(archive.extractfile, archive)):
            document = json.load(file)
            traces += document.get("data", [document])
    spans = sum(len(trace["spans"]) for trace in traces)
    for copy, text in enumerate(copies(compact({"data": traces}), spans, total)):
        (into / f"{copy:05}.json").write_bytes(text)


def folded(into: Path, stacks: int = 150_000) -> None:
    """Two profiles of a program with 20,000 functions, sorted as the collapsing tools write them."""
    chance = random.Random(1)
    names = [f"module{at % 97}::Type{at % 1009}::method_{at}" for at in range(20_000)]
    tree: list[tuple[str, ...]] = [("server", "main")]
    while len(tree) < stacks * 5 // 4:
        below = tree[int(len(tree) * chance.random() ** 0.7)]
        tree.append(
            (
                *below[: chance.randint(max(2, len(below) - 3), len(below))],
                *chance.choices(names, k=chance.randint(1, 5)),
            )
        )
    lines = sorted({";".join(stack) for stack in tree})
    for name in ("before", "after"):
        kept = (line for line in lines if chance.random() < 0.8)
        (into / f"{name}.folded").write_text(
            "".join(f"{line} {int(chance.paretovariate(1.2))}\n" for line in kept)
        )


def logs(into: Path, lines: int) -> None:
    """Repeats a run with two leaks, each time later and with other numbers, while its heap goes on growing."""
    with tarfile.open(fileobj=io.BytesIO(unpacked(SHARED / "memory/two-leaks.tar.zst"))) as archive:
        log, counters = (
            [line.decode() for line in archive.extractfile(f"two-leaks/{name}") or ()]
            for name in ("app.log", "counters.csv")
        )
    rows = [row.split(",") for row in counters[1:]]
    heap = [(datetime.fromisoformat(row[0]), int(row[-1])) for row in rows]
    (first, low), (last, high) = heap[0], heap[-1]
    timed = [(datetime.fromisoformat(line[:27]), line[27:]) for line in log]
    timed = [(time, rest) for time, rest in timed if first <= time < last]
    chance = random.Random(1)
    with open(into / "app.log", "w") as log_file, open(into / "counters.csv", "w") as heap_file:
        heap_file.write("timestamp,heap_used_bytes\n")
        for turn in range(-(-lines // len(timed))):
            shift = turn * (last - first)
            digits = str.maketrans("123456789", "".join(chance.sample("123456789", 9)))
            log_file.writelines(
                (time + shift).isoformat(timespec="microseconds")[:26]
                + "Z"
                + rest.translate(digits)
                for time, rest in timed[: lines - turn * len(timed)]
            )
            heap_file.writelines(
                f"{time + shift},{used + turn * (high - low)}\n" for time, used in heap[:-1]
            )


MAKERS: dict[str, Callable[[Path], None]] = {
    "bench": bench,
    "bench-10": lambda into: repeat(make("bench", into.parent), into),
    "wide": wide,
    "wide-10": lambda into: repeat(make("wide", into.parent), into),
    "otlp": lambda into: otlp(into, 10**6),
    "otlp-10": lambda into: otlp(into, 10**7),
    "jaeger": lambda into: jaeger(into, 10**6),
    "jaeger-10": lambda into: jaeger(into, 10**7),
    "folded": folded,
    "logs": lambda into: logs(into, 10**6),
    "logs-10": lambda into: logs(into, 10**7),
}


def make(name: str, directory: Path) -> Path:
    if not (directory / name).exists():
        partial = directory / f"{name}.partial"
        subprocess.run(["rm", "-rf", partial], check=True)
        partial.mkdir(parents=True)
        MAKERS[name](partial)
        partial.rename(directory / name)
    return directory / name


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]))
