#!/usr/bin/env python3
"""Records Debian's Tomcat and MariaDB under load with `tracefusion monitor`, with a fault planted or none.

Each case becomes a directory with the server's log, `counters.csv` and `truth.json`, which
`accuracy.py --memory DIR` scores. Tomcat listens on loopback, and MariaDB on a socket file.
"""

import argparse
import contextlib
import getpass
import json
import math
import os
import random
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLIENTS = 3

# Each page's weight in the load, and the kilobytes of garbage that it makes.
PAGES = {
    "index": (300, 5),
    "search": (150, 300),
    "product": (200, 60),
    "cart": (80, 30),
    "checkout": (30, 120),
    "login": (40, 20),
    "reviews": (60, 600),
    "thumbnail": (100, 900),
    "help": (10, 5),
    "admin": (1, 2000),
    "export": (4, 50),
    "download": (1, 10),
}
PAGE = """<%@ page session="false" %><% int sum = 0;
for (int i = 0; i < {kb}; i++) sum += java.util.Arrays.hashCode(new byte[1000]);
byte[] whole = new byte[{spike}]; java.util.Arrays.fill(whole, (byte) 1);
Thread.sleep({hold_ms}); %><%= sum + whole.length %>"""
SERVER = """<Server port="-1"><Service name="Catalina"><Connector address="127.0.0.1" port="{port}"/>
<Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps">
<Valve className="org.apache.catalina.valves.AccessLogValve" directory="{logs}" prefix="access"
 suffix=".log" rotatable="false" buffered="false" pattern="common"/></Host></Engine></Service></Server>"""

STATEMENTS = {
    "SELECT * FROM items WHERE id = {n}": 300,
    "SELECT name FROM items WHERE price > {n} ORDER BY price LIMIT 20": 120,
    "SELECT price % 10, count(*) FROM items WHERE id < {n} GROUP BY 1": 40,
    "SELECT a.name FROM items a JOIN orders o ON o.item = a.id WHERE o.id = {n}": 120,
    "UPDATE items SET price = price + 1 WHERE id = {n}": 80,
    "REPLACE INTO orders VALUES ({n}, {n})": 60,
    "DELETE FROM orders WHERE id = {n}": 20,
    "SELECT count(DISTINCT name) FROM items WHERE id > {n}": 15,
    "SHOW TABLE STATUS": 1,
    "SELECT 1": 200,
    "SET @draft_{serial} = repeat('x', 10000)": 25,
    "SELECT length(@draft_{serial})": 3,
}
SCHEMA = """CREATE DATABASE shop; USE shop;
CREATE TABLE items (id int PRIMARY KEY, name text, price int) SELECT seq id, md5(seq) name, seq price FROM seq_1_to_2000;
CREATE TABLE orders (id int PRIMARY KEY, item int) SELECT seq id, seq item FROM seq_1_to_2000;"""

Send = Callable[[str], None]


@dataclass(frozen=True)
class Run:
    binary: Path
    into: Path
    scratch: Path
    seconds: float
    is_faulty: bool

    @contextlib.contextmanager
    def monitoring(self, command: list[str], **variables: str) -> Iterator[None]:
        arguments = [str(self.binary), "monitor", "-o", str(self.into / "counters.csv"), "--"]
        with open(self.scratch / "output", "w") as output:
            monitor = subprocess.Popen(
                [*arguments, *command], env=os.environ | variables, stdout=output, stderr=output
            )
        try:
            yield
        finally:
            monitor.terminate()
            monitor.wait()

    def load(
        self, weights: dict[str, int], guilty: str, companion: str, connect: Callable[[], Send]
    ) -> None:
        """The load swings, and the companion follows the guilty request four times in five."""
        end = time.monotonic() + self.seconds

        def client(_: int) -> None:
            send = connect()
            while (now := time.monotonic()) < end:
                chosen = random.choices(list(weights), list(weights.values()))[0]
                send(chosen)
                if chosen == guilty and random.random() < 0.8:
                    send(companion)
                time.sleep(random.expovariate(25 * (1 + 0.6 * math.sin(now / 3))))

        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, range(CLIENTS)))

    def conclude(self, kind: str, counter: str, regex: str, bytes_each: int) -> None:
        guilty = [{"regex": regex, "bytes_each": bytes_each}] if self.is_faulty else []
        truth = {
            "kind": kind if guilty else "none",
            "counter": counter,
            "guilty": guilty,
            "templates": [],
        }
        (self.into / "truth.json").write_text(json.dumps(truth))


def when_up(attempt: Callable[[], object]) -> None:
    for _ in range(600):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            attempt()
            return
        time.sleep(0.2)
    raise TimeoutError("the server did not start")


def tomcat(run: Run) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for directory in ("conf", "temp", "webapps/shop"):
        (run.scratch / directory).mkdir(parents=True)
    (run.scratch / "conf/web.xml").symlink_to("/usr/share/tomcat10/etc/web.xml")
    (run.scratch / "conf/server.xml").write_text(SERVER.format(port=port, logs=run.into))
    for page, (_, kb) in PAGES.items():
        spike, hold_ms = (10**8, 400) if page == "export" and run.is_faulty else (0, 2)
        (run.scratch / f"webapps/shop/{page}.jsp").write_text(
            PAGE.format(kb=kb, spike=spike, hold_ms=hold_ms)
        )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(page: str) -> None:
        opener.open(f"http://127.0.0.1:{port}/shop/{page}.jsp?id={random.randrange(9999)}").read()

    command = ["/usr/share/tomcat10/bin/catalina.sh", "run"]
    with run.monitoring(command, CATALINA_BASE=str(run.scratch), JAVA_OPTS="-Xmx1g"):
        when_up(lambda: get("index"))
        run.load(
            {page: weight for page, (weight, _) in PAGES.items()}, "export", "download", lambda: get
        )
    run.conclude("spike", "heap_used_bytes", "/shop/export.jsp", 10**8)


def mariadb(run: Run) -> None:
    common = ["--no-defaults", f"--datadir={run.scratch}/data", f"--user={getpass.getuser()}"]
    subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)
    place = f"--socket={run.scratch}/socket"
    client = ["mariadb", "--no-defaults", place]
    clients: list[subprocess.Popen[str]] = []

    def connect() -> Send:
        own = subprocess.Popen(
            [*client, "shop"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            bufsize=1,
        )
        clients.append(own)
        serial = 0

        def send(statement: str) -> None:
            nonlocal serial
            # A variable of a new name is kept until the connection ends.
            serial += statement.startswith("SET") and run.is_faulty
            print(statement.format(n=random.randint(1, 2000), serial=serial) + ";", file=own.stdin)

        return send

    logging = ["--general-log", f"--general-log-file={run.into}/general.log"]
    with run.monitoring(["/usr/sbin/mariadbd", *common, place, "--skip-networking", *logging]):
        when_up(lambda: subprocess.run([*client, "-e", SCHEMA], check=True, capture_output=True))
        *_, guilty, companion = STATEMENTS
        run.load(STATEMENTS, guilty, companion, connect)
    for own in clients:
        own.terminate()
        own.wait()
    run.conclude("leak", "heap_used_bytes", r"SET @draft_\d+ = repeat", 10_000)


CASES = {
    "tomcat-spike": (tomcat, True),
    "tomcat-null": (tomcat, False),
    "mariadb-leak": (mariadb, True),
    "mariadb-null": (mariadb, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("into", type=Path)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/tracefusion")
    parser.add_argument("--seconds", type=float, default=120)
    options = parser.parse_args()
    for name in options.only or CASES:
        (record, is_faulty), into = CASES[name], options.into.resolve() / name
        into.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            record(Run(options.binary.resolve(), into, Path(scratch), options.seconds, is_faulty))


if __name__ == "__main__":
    main()
