"""The rows of the table: the experiments that each needs, and how it compares their medians with its target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .experiments import FEW_CHUNKS, MANY_CHUNKS, Sizes

Figures = dict[str, float]

# The load of InferenceX's point at 6,656 lanes.
POINT_LANES, POINT_REQUESTS_PER_S, POINT_CHUNKS_PER_S = 6656, 217, 96_000
# Percentiles are computed from nanoseconds, and the records give milliseconds in decimal.
EXACT_MS = 1e-6


class Cells(NamedTuple):
    ours: str
    other: str = ""
    ratio: str = ""
    is_met: bool | None = None


@dataclass(frozen=True)
class Row:
    group: str
    measure: str
    target: str
    experiments: tuple[str, ...]
    judge: Callable[..., Cells]


def number(value: float) -> str:
    """To three significant digits, and with all digits of a whole part."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def compare(key: str, unit: str, peer: str, at_least: float) -> Callable[[Figures, Figures], Cells]:
    def judge(ours: Figures, theirs: Figures) -> Cells:
        ratio = theirs[key] / ours[key]
        said = f"{number(ratio)}× less" if ratio >= 1 else f"{number(1 / ratio)}× more"
        return Cells(f"{number(ours[key])} {unit}", f"{peer}: {number(theirs[key])} {unit}", said, ratio >= at_least)

    return judge


def bound(run: Figures) -> str:
    return "`client_bound`" if run["client_bound"] else "not `client_bound`"


def lanes_at_rate(run: Figures) -> str:
    rates = f"{number(run['requests_per_s'])} requests/s, {number(run['chunks_per_s'])} chunks/s"
    return f"{rates}: {run['cores']:.2f} cores, {number(run['peak_mb'])} MB, {bound(run)}"


def endurance(lanes: int) -> Callable[[Figures], Cells]:
    def judge(run: Figures) -> Cells:
        share = lanes / POINT_LANES
        is_loaded = run["requests_per_s"] >= POINT_REQUESTS_PER_S * share
        is_loaded &= run["chunks_per_s"] >= POINT_CHUNKS_PER_S * share
        server = f"server: {run['server_cpu_s'] / run['load_s']:.2f} cores"
        return Cells(lanes_at_rate(run), server, is_met=is_loaded and run["cores"] <= 1 and not run["client_bound"])

    return judge


def volume(run: Figures) -> Cells:
    is_exact = run["percentile_error_ms"] <= EXACT_MS
    said = f"{number(run['peak_mb'])} MB, {'exact' if is_exact else 'inexact'}, files in {number(run['finish_s'])} s"
    return Cells(said, is_met=run["peak_mb"] < 1000 and is_exact and run["finish_s"] <= 5)


def time_growth(full: Figures, tenth: Figures) -> Cells:
    ours, other = (f"{number(run['after_start_s'])} s, {number(run['cpu_s'])} s of CPU" for run in (full, tenth))
    ratio = full["after_start_s"] / tenth["after_start_s"]
    # Warmup is the same in both, so the requests grow by a little less than ten times.
    work = full["requests"] / tenth["requests"]
    return Cells(ours, f"a tenth: {other}", f"{number(ratio)}× for {number(work)}× the requests", ratio <= work * 1.1)


def memory_growth(count: str, other: str, at_most: float) -> Callable[[Figures, Figures], Cells]:
    def judge(more: Figures, fewer: Figures) -> Cells:
        each = (more["peak_mb"] - fewer["peak_mb"]) * 1e6 / (more[count] - fewer[count])
        ours, theirs = (f"{number(run['peak_mb'])} MB" for run in (more, fewer))
        return Cells(ours, f"{other}: {theirs}", f"{number(each)} bytes for each added", each <= at_most)

    return judge


def widest(run: Figures) -> Cells:
    # A run with a failed request has no figures.
    return Cells(lanes_at_rate(run), is_met=not run["client_bound"])


def starved(run: Figures, fed: Figures) -> Cells:
    return Cells(bound(run), f"not starved: {bound(fed)}", is_met=bool(run["client_bound"] and not fed["client_bound"]))


def real(run: Figures) -> Cells:
    return Cells(
        f"first request in {number(run['first_request_s'])} s; {number(run['cpu_s'])} s of CPU for "
        f"{run['requests']:,.0f} requests and {run['chunks']:,.0f} chunks; {number(run['peak_mb'])} MB"
    )


def rows(sizes: Sizes) -> list[Row]:
    start, crowd = f"Start to first request, {sizes.traces} traces", f"{sizes.crowd_lanes:,} lanes"
    replays, chunk_pair = ("crowd/tracemill", "crowd/harness"), ("chunk/tracemill", "chunk/harness")
    per_chunk, per_token = "CPU per paced chunk", "Fixed length, CPU per token"
    few_streams, lanes = f"{per_chunk}, {sizes.chunk_streams:,} streams", f"{sizes.endurance_lanes:,} lanes"
    near_floor, sizes_pair = compare("cpu_per_chunk_us", "µs", "floor", 1 / 1.3), ("volume/full", "volume/tenth")
    # fmt: off
    return [
        Row("start", start, "50× less",
            ("start/tracemill", "start/harness"), compare("first_request_s", "s", "harness, cold", 50)),
        Row("crowd", f"{start}, {crowd}", "less",
            replays, compare("first_request_s", "s", "harness, warm", 1)),
        Row("request", "CPU per request, 400 KB and one chunk", "15× less",
            ("request/tracemill", "request/harness"), compare("cpu_per_request_ms", "ms", "harness", 15)),
        Row("chunk", few_streams, "5× less",
            chunk_pair, compare("cpu_per_chunk_us", "µs", "harness", 5)),
        Row("floor", few_streams, "at most 1.3× more",
            ("chunk/tracemill", "chunk/floor"), near_floor),
        Row("floor", f"{per_chunk}, {sizes.dense_streams:,} streams", "at most 1.3× more",
            ("dense/tracemill", "dense/floor"), near_floor),
        Row("crowd", f"Peak memory, {crowd}", "20× less",
            replays, compare("peak_mb", "MB", "harness", 20)),
        Row("crowd", f"p99 error of TTFT, {crowd}", "100× less",
            replays, compare("ttft_error_p99_ms", "ms", "harness", 100)),
        Row("fixed", f"{per_token}, unpaced", "1.5× less",
            ("unpaced/tracemill", "unpaced/vllm-rs"), compare("cpu_per_chunk_us", "µs", "`vllm-rs`", 1.5)),
        Row("fixed", f"{per_token}, paced", "no more",
            ("paced/tracemill", "paced/vllm-rs"), compare("cpu_per_chunk_us", "µs", "`vllm-rs`", 1)),
        Row("endurance", f"{lanes} for {sizes.endurance_seconds} s", "1 core at the full rate, not `client_bound`",
            ("endurance",), endurance(sizes.endurance_lanes)),
        Row("volume", f"{sizes.volume_requests:,} requests on {lanes}", "under 1 GB, exact percentiles, 5 s",
            ("volume/full",), volume),
        Row("volume", "Its time", "linear, within 10%",
            sizes_pair, time_growth),
        Row("volume", "Its memory", "400 bytes a request",
            sizes_pair, memory_growth("requests", "a tenth", 400)),
        Row("volume", f"Memory of a tenth, 256 lanes, {MANY_CHUNKS} chunks a response", "under 2 bytes a chunk",
            ("volume/many-chunks", "volume/few-chunks"), memory_growth("chunks", f"{FEW_CHUNKS} chunks", 2)),
        Row("widest", f"{sizes.widest_lanes:,} lanes for {sizes.short_seconds} s", "no error, not `client_bound`",
            ("widest",), widest),
        Row("starved", "A client that may run 10% of the time", "says `client_bound`",
            ("starved", "chunk/tracemill"), starved),
        Row("real", f"Recorded traces, {crowd} for {sizes.short_seconds} s", "",
            ("real",), real),
    ]
    # fmt: on
