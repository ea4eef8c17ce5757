"""Checks what a client reported against the server's log, and finds the requests of the load in that log."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .errors import BenchmarkError, require
from .experiments import Client, Fixed, Replay
from .server import Served

# A run can leave gigabytes of records, from which patterns take the few values needed far faster than a parser.
METADATA = [re.compile(rb'"%s": ?"([\w-]+)' % key) for key in (b"x_request_id", b"benchmark_phase")]
METRICS = [
    re.compile(rb'"%s": ?\{"value": ?([-+.\deE]+)' % key)
    for key in (b"time_to_first_token", b"request_latency", b"output_sequence_length")
]
PERCENTILES = (50, 90, 99)


@dataclass
class Evidence:
    # The requests of the load, and those of them that came after warmup.
    load: list[Served]
    measured: list[Served]
    figures: dict[str, float]


class Record(NamedTuple):
    request_id: str
    is_measured: bool
    first_token_ms: float
    latency_ms: float
    output_tokens: float


def percentile(ordered: list[float], percent: float) -> float:
    """With linear interpolation, as both replay clients define it."""
    rank = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
    return below + (above - below) * (rank % 1)


def read_records(file: Path) -> Iterator[Record]:
    with file.open("rb") as lines:
        for line in lines:
            values = [found[1] for pattern in METADATA + METRICS if (found := pattern.search(line))]
            if len(values) < len(Record._fields):
                raise BenchmarkError(f"a request failed: {json.loads(line).get('error')}")
            request_id, phase, *metrics = values
            yield Record(request_id.decode(), phase == b"profiling", *map(float, metrics))


def of_replay(client: Client, load: Replay, folder: Path, served: list[Served]) -> Evidence:
    summary = json.loads((folder / "out" / "profile_export_aiperf.json").read_bytes())
    records = list(read_records(folder / "out" / "profile_export.jsonl"))
    by_id = {request.request_id: request for request in served if request.completed}
    for record in records:
        request = by_id.get(record.request_id)
        if request is None or request.output_tokens != record.output_tokens:
            raise BenchmarkError(f"the server's log does not bear out the record of request {record.request_id}")
    measured = [record for record in records if record.is_measured]
    left_out = len(measured) - summary["request_count"]["avg"]
    # An overloaded harness still writes records after the end of a timed run, and its summary lacks those.
    may_leave_out = client == "harness" and not load.requests
    require(left_out == 0 or (may_leave_out and left_out > 0), "the summary does not count the records")
    require(bool(measured), "no request was measured")
    require(load.requests in (None, len(measured)), f"{len(measured)} of {load.requests} requests were recorded")

    # The probes with which tracemill checks the server come first, and have no record.
    recorded = {record.request_id for record in records}
    sent = list(itertools.dropwhile(lambda request: request.request_id not in recorded, served))
    # A timed run cancels what is open at its end. The server may have finished some of that.
    require(not load.requests or len(sent) == len(records), f"{len(sent)} requests left {len(records)} records")
    warmup = len(records) - len(measured)
    pairs = [(record, by_id[record.request_id]) for record in measured]
    errors = sorted(abs(r.first_token_ms - (s.first_chunk_ns - s.first_byte_ns) / 1e6) for r, s in pairs)
    columns = {
        "time_to_first_token": sorted(record.first_token_ms for record in measured),
        "request_latency": sorted(record.latency_ms for record in measured),
    }
    figures = {f"ttft_error_p{percent}_ms": percentile(errors, percent) for percent in PERCENTILES}
    figures["recorded_requests"] = len(measured)
    figures["percentile_error_ms"] = max(
        abs(summary[tag][f"p{percent}"] - percentile(column, percent))
        for tag, column in columns.items()
        for percent in PERCENTILES
    )
    if load.requests and "inter_chunk_latency" in summary:
        gaps, counted = sum(request.chunks - 1 for _, request in pairs), summary["inter_chunk_latency"]["count"]
        require(counted == gaps, f"the client counted {counted} gaps between chunks, and the server sent {gaps}")
    if client == "tracemill":
        block = summary["tracemill"]
        counts = block["requests"]
        require(counts["sent"] == counts["succeeded"] + counts["unfinished"], f"requests failed: {counts}")
        # The last requests of a client that is behind may be cancelled before they have left.
        require(counts["succeeded"] <= len(sent) - warmup <= counts["sent"], f"the server's count is not {counts}")
        figures["client_bound"] = block["client_bound"]
        figures |= {f"{name}_p99": lag["p99"] for name, lag in block["client"].items() if lag}
    return Evidence(sent, sent[warmup:], figures)


def of_fixed(client: Client, load: Fixed, folder: Path, served: list[Served]) -> Evidence:
    sent = [request for request in served if request.max_tokens == load.output_tokens]
    whole = sum(request.completed and request.chunks == load.output_tokens for request in sent)
    require(whole == len(sent) == load.requests, f"the server answered {whole} of {load.requests} requests in full")
    if client == "floor":
        result = json.loads((folder / "client.log").read_bytes())
        require(result["responses"] == load.requests, f"the floor read {result['responses']} responses")
        return Evidence(sent, sent, {"reads": result["reads"]})
    result = json.loads((folder / "result.json").read_bytes())
    counted = (result["completed"], result["total_output_tokens"])
    require(counted == (whole, whole * load.output_tokens), f"the client counted {counted} requests and tokens")
    return Evidence(sent, sent, {})
