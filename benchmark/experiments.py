"""What is run: each experiment is one client under one load against one pace."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from . import corpora
from .corpora import Corpus

Client = Literal["tracemill", "harness", "vllm-rs", "floor"]

STEADY_PACE = "--ttft-ms 300 --gap-ms 20"
FEW_CHUNKS, MANY_CHUNKS = 4, 40


@dataclass(frozen=True)
class Sizes:
    """Each can be set with `--set NAME=N`."""

    traces: int = 393
    request_traces: int = 64
    requests: int = 5000
    chunk_streams: int = 128
    dense_streams: int = 1920
    chunk_tokens: int = 400
    crowd_lanes: int = 1024
    crowd_seconds: int = 40
    unpaced_prompts: int = 1024
    paced_streams: int = 512
    endurance_lanes: int = 6656
    endurance_seconds: int = 600
    volume_requests: int = 779_900
    widest_lanes: int = 10_288
    short_seconds: int = 20
    harness_workers: int = 1


QUICK = Sizes(
    traces=8,
    request_traces=8,
    requests=300,
    chunk_streams=16,
    dense_streams=64,
    chunk_tokens=200,
    crowd_lanes=32,
    crowd_seconds=8,
    unpaced_prompts=64,
    paced_streams=32,
    endurance_lanes=128,
    endurance_seconds=8,
    volume_requests=10_000,
    widest_lanes=256,
    short_seconds=5,
)


@dataclass(frozen=True)
class Replay:
    """A load that ends after `requests` measured requests if that is set, and else after `seconds`."""

    corpus: Corpus | Path
    lanes: int
    # From 900 s on, the scenario fails a run that ends early.
    seconds: int = 800
    requests: int | None = None
    flags: str = ""


@dataclass(frozen=True)
class Fixed:
    """Requests with short prompts and equal outputs."""

    streams: int
    requests: int
    output_tokens: int


@dataclass(frozen=True)
class Experiment:
    client: Client
    load: Replay | Fixed
    pace: str
    # Too slow to repeat, or a matter of yes or no.
    once: bool = False
    # The state of the harness's disk cache of prompts, where it matters.
    cache: Literal["cold", "warm"] | None = None
    starved: bool = False


def experiments(sizes: Sizes, real_traces: Path | None) -> dict[str, Experiment]:
    """By name, in the order in which they run."""
    steady = corpora.steady(sizes.traces)
    start = Replay(steady, lanes=1, requests=1, flags="--system-idle-gap-cap-seconds 0.1")
    crowd = Replay(steady, sizes.crowd_lanes, sizes.crowd_seconds)
    unpaused = "--ignore-trace-delays"
    requests = Replay(corpora.steady(sizes.request_traces), lanes=64, requests=sizes.requests, flags=unpaused)
    unpaced = Fixed(streams=64, requests=sizes.unpaced_prompts, output_tokens=2048)
    paced = Fixed(sizes.paced_streams, sizes.paced_streams, sizes.chunk_tokens)

    def streams(count: int) -> Replay:
        from_the_start = "--trajectory-start-min-ratio 0 --trajectory-start-max-ratio 0"
        return Replay(corpora.uniform(sizes.chunk_tokens), lanes=count, requests=count, flags=from_the_start)

    def bare_streams(count: int) -> Fixed:
        return Fixed(count, count, sizes.chunk_tokens)

    def volume(lanes: int, count: int, chunks: int) -> Experiment:
        load = Replay(corpora.shrunk(sizes.traces, MANY_CHUNKS), lanes, requests=count, flags=unpaused)
        return Experiment("tracemill", load, f"--gap-ms 1 --max-chunks {chunks}")

    found = {
        "start/tracemill": Experiment("tracemill", start, "--max-chunks 1"),
        "start/harness": Experiment("harness", start, "--max-chunks 1", once=True, cache="cold"),
        "request/tracemill": Experiment("tracemill", requests, "--max-chunks 1"),
        "request/harness": Experiment("harness", requests, "--max-chunks 1"),
        "chunk/tracemill": Experiment("tracemill", streams(sizes.chunk_streams), STEADY_PACE),
        "chunk/harness": Experiment("harness", streams(sizes.chunk_streams), STEADY_PACE),
        "chunk/floor": Experiment("floor", bare_streams(sizes.chunk_streams), STEADY_PACE),
        "dense/tracemill": Experiment("tracemill", streams(sizes.dense_streams), STEADY_PACE),
        "dense/floor": Experiment("floor", bare_streams(sizes.dense_streams), STEADY_PACE),
        "unpaced/tracemill": Experiment("tracemill", unpaced, ""),
        "unpaced/vllm-rs": Experiment("vllm-rs", unpaced, ""),
        "paced/tracemill": Experiment("tracemill", paced, STEADY_PACE),
        "paced/vllm-rs": Experiment("vllm-rs", paced, STEADY_PACE),
        "crowd/tracemill": Experiment("tracemill", crowd, STEADY_PACE),
        "crowd/harness": Experiment("harness", crowd, STEADY_PACE, cache="warm"),
        "volume/tenth": volume(sizes.endurance_lanes, sizes.volume_requests // 10, FEW_CHUNKS),
        "volume/full": volume(sizes.endurance_lanes, sizes.volume_requests, FEW_CHUNKS),
        # What thousands of open requests hold varies by more than a few bytes for each chunk would add.
        "volume/few-chunks": volume(256, sizes.volume_requests // 10, FEW_CHUNKS),
        "volume/many-chunks": volume(256, sizes.volume_requests // 10, MANY_CHUNKS),
        # Chunks of four tokens keep the one thread of the server from saturating.
        "widest": Experiment(
            "tracemill",
            Replay(steady, sizes.widest_lanes, sizes.short_seconds),
            "--ttft-ms 300 --gap-ms 80 --tokens-per-chunk 4",
            once=True,
        ),
    }
    found["starved"] = replace(found["chunk/tracemill"], starved=True, once=True)
    if real_traces:
        real = Replay(real_traces, sizes.crowd_lanes, sizes.short_seconds)
        found["real"] = Experiment("tracemill", real, STEADY_PACE)
    endurance = Replay(steady, sizes.endurance_lanes, sizes.endurance_seconds)
    found["endurance"] = Experiment("tracemill", endurance, STEADY_PACE, once=True)
    return found
