"""One run of one experiment, from the start of the server to the figures."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

from . import clients, evidence, server, usage
from .errors import BenchmarkError, require
from .experiments import Experiment, Replay
from .work import Work

# For a client that hangs. It comes on top of the length of a timed run.
LIMIT_SECONDS, COLD_LIMIT_SECONDS = 400, 1200


def prompt_cache(experiment: Experiment, work: Work) -> Path:
    """The harness's cache has a folder for each corpus, so that a cold start empties only its own."""
    corpus = experiment.load.corpus.name if isinstance(experiment.load, Replay) else "none"
    return work.folder / "harness-cache" / corpus


def run(experiment: Experiment, work: Work, harness_workers: int) -> dict[str, float]:
    """A run's files stay in `run` under the work folder until the next one. What a failed client said is kept."""
    try:
        return measure(experiment, work, harness_workers)
    except BenchmarkError as error:
        if not (said := work.folder / "run" / "client.log").exists():
            raise
        kept = said.replace(work.folder / f"failed-{experiment.client}-{time.strftime('%Y%m%d-%H%M%S')}.log")
        raise BenchmarkError(f"{error}; see {kept}") from None


def measure(experiment: Experiment, work: Work, harness_workers: int) -> dict[str, float]:
    load, cache = experiment.load, prompt_cache(experiment, work)
    if experiment.cache == "cold":
        shutil.rmtree(cache, ignore_errors=True)
    if experiment.cache == "warm" and not any(cache.glob("*/manifest.json")):
        measure(replace(experiment, cache="cold"), work, harness_workers)
    cached = set(cache.glob("*/manifest.json"))
    folder = work.folder / "run"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # Or the files of the run before would be written out during this one.
    os.sync()

    limit = COLD_LIMIT_SECONDS if experiment.client == "harness" and not cached else LIMIT_SECONDS
    limit += load.seconds if isinstance(load, Replay) and not load.requests else 0
    with server.serve(work.tracemill, experiment.pace, folder / "server.jsonl") as (url, server_pid):
        command = clients.command(experiment, work, url, harness_workers)
        used = usage.run(command, folder, clients.environment(work, folder, cache), limit, experiment.starved)
        server_cpu = usage.Tree(server_pid).cpu_seconds()
    require(used.status == 0, f"the client ended with status {used.status}")
    if experiment.cache:
        added = set(cache.glob("*/manifest.json")) - cached
        require(bool(added) == (experiment.cache == "cold"), f"the harness's cache was not {experiment.cache}")

    served = server.read_log(folder / "server.jsonl")
    if isinstance(load, Replay):
        found = evidence.of_replay(experiment.client, load, folder, served)
    else:
        found = evidence.of_fixed(experiment.client, load, folder, served)
    return {**figures(experiment, used, found), **found.figures, "server_cpu_s": server_cpu}


def figures(experiment: Experiment, used: usage.Usage, found: evidence.Evidence) -> dict[str, float]:
    first_ns, measured_ns = found.load[0].first_byte_ns, found.measured[0].first_byte_ns
    # A busy server can learn of a cancelled request after the client has gone.
    last_ns = min(max(request.end_ns for request in found.load), used.end_ns)
    start_cpu, last_cpu, all_cpu = (used.cpu_at(at_ns) for at_ns in (first_ns, last_ns, used.end_ns))
    # The harness's shutdown costs seconds whatever the load, so it is not charged for its export. The others are.
    charged_cpu = (last_cpu if experiment.client == "harness" else all_cpu) - start_cpu
    chunks, window = sum(request.chunks for request in found.load), (last_ns - measured_ns) / 1e9
    return {
        "first_request_s": (first_ns - used.start_ns) / 1e9,
        "load_s": (last_ns - first_ns) / 1e9,
        "finish_s": (used.end_ns - last_ns) / 1e9,
        "after_start_s": (used.end_ns - first_ns) / 1e9,
        "start_cpu_s": start_cpu,
        "load_cpu_s": last_cpu - start_cpu,
        "finish_cpu_s": all_cpu - last_cpu,
        "cpu_s": all_cpu,
        "requests": len(found.load),
        "chunks": chunks,
        "mean_body_kb": sum(request.body_bytes for request in found.load) / len(found.load) / 1e3,
        "cpu_per_request_ms": charged_cpu / len(found.load) * 1e3,
        "cpu_per_chunk_us": charged_cpu / chunks * 1e6,
        "requests_per_s": len(found.measured) / window,
        "chunks_per_s": sum(request.chunks for request in found.measured) / window,
        "cores": (last_cpu - used.cpu_at(measured_ns)) / window,
        "peak_mb": used.peak_bytes / 1e6,
        "peak_anonymous_mb": used.peak_anonymous_bytes / 1e6,
        "processes": used.processes,
    }
