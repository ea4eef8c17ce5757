"""The fixed-pace server, and its log of what it really received and sent."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .errors import require

MODEL = "sim"


class Served(NamedTuple):
    request_id: str | None
    completed: bool
    max_tokens: int | None
    body_bytes: int
    output_tokens: int
    chunks: int
    first_byte_ns: int
    first_chunk_ns: int
    end_ns: int


@contextlib.contextmanager
def serve(binary: Path, pace: str, log: Path) -> Iterator[tuple[str, int]]:
    """Gives the URL, which is a free port on loopback, and the process id. The log is complete afterwards."""
    command = [str(binary), "sim", "--port", "0", "--model", MODEL, "--bytes-per-token", "3", "--fixed-pace"]
    command += [*pace.split(), "--log", str(log)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            if url.startswith("http://127.0.0.1:"):
                yield url, server.pid
        finally:
            server.terminate()
            try:
                said = server.communicate(timeout=60)[1]
            finally:
                server.kill()
        require(server.returncode == 143, f"the server failed: {said.strip()}")


def read_log(log: Path) -> list[Served]:
    """The requests in order of arrival."""
    requests = []
    with log.open("rb") as lines:
        for line in lines:
            # The chunk times come last. There can be 60 million, of which only each list's first is needed.
            head, _, times = line.partition(b',"chunks_ns":[')
            fields = json.loads(head + b"}")
            first = times[:32].partition(b",")[0].partition(b"]")[0]
            requests.append(
                Served(
                    request_id=fields["request_id"],
                    completed=fields["outcome"] == "completed",
                    max_tokens=fields["max_tokens"],
                    body_bytes=fields["body_bytes"],
                    output_tokens=fields["output_tokens"],
                    chunks=times.count(b",") + 1 if first else 0,
                    first_byte_ns=fields["first_byte_ns"],
                    first_chunk_ns=int(first or 0),
                    end_ns=fields["end_ns"],
                )
            )
    return sorted(requests, key=lambda request: request.first_byte_ns)
