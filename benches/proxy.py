"""MinIO on loopback, behind a proxy that counts, delays and fails requests."""

import asyncio
import contextlib
import os
import random
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

HOST = "127.0.0.1"
KEYS = {"AWS_ACCESS_KEY_ID": "bench-access-key", "AWS_SECRET_ACCESS_KEY": "bench-secret-key"}
REFUSAL = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n"


def environment(port: int) -> dict[str, str]:
    """All that a client is given, so that it can reach nothing else."""
    return KEYS | {"AWS_ENDPOINT_URL": f"http://{HOST}:{port}", "AWS_EC2_METADATA_DISABLED": "true"}


async def read_message(reader: asyncio.StreamReader, has_body: bool = True) -> bytes:
    head = await reader.readuntil(b"\r\n\r\n")
    if has_body and (length := re.search(rb"(?i)\ncontent-length: *(\d+)", head)):
        return head + await reader.readexactly(int(length[1]))
    parts, size = [head], int(has_body and b"transfer-encoding: chunked" in head.lower())
    while size:
        line = await reader.readline()
        size = int(line, 16)
        parts += [line, await reader.readexactly(size + 2)]
    return b"".join(parts)


@dataclass
class Proxy:
    upstream: int
    port: int = 0
    delay_s: float = 0
    # Of the failures, a third each are refused, cut off, and carried out with their answer lost.
    failing: float = 0
    requests: int = 0
    failures: int = 0
    bytes_out: int = 0
    chance: random.Random = field(default_factory=lambda: random.Random(7))

    def start(self) -> None:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, HOST, 0, backlog=1024))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, client: asyncio.StreamReader, answers: asyncio.StreamWriter) -> None:
        server, questions = await asyncio.open_connection(HOST, self.upstream)
        with contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                request = await read_message(client)
                fault = self.chance.randrange(3) if self.chance.random() < self.failing else None
                self.requests += 1
                self.failures += fault is not None
                await asyncio.sleep(self.delay_s)
                if fault == 0:
                    break
                answer = REFUSAL
                if fault != 1:
                    questions.write(request)
                    answer = await read_message(server, not request.startswith(b"HEAD"))
                self.bytes_out += len(answer)
                answers.write(REFUSAL if fault == 2 else answer)
        answers.close()
        questions.close()


@contextlib.contextmanager
def minio(directory: Path) -> Iterator[Proxy]:
    """It has one bucket, `traces`."""
    (directory / "data/traces").mkdir(parents=True)
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
    }
    command = ["minio", "server", str(directory / "data"), "--address", f"{HOST}:{port}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=variables, stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None and not is_ready(port):
                time.sleep(0.1)
            proxy = Proxy(port)
            proxy.start()
            yield proxy
        finally:
            server.kill()


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((HOST, port)) as server:
        server.sendall(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        return b" 200 " in server.recv(64)
    return False
