"""The synthetic traces that the benchmark replays. Those for the harness have prompts of whole 64-token blocks."""

import bisect
import json
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# InferenceX's point at 6,656 lanes sends 217 requests a second, so a lane sends one every 30.7 s. At the steady pace
# a response takes 9 s. The pause is a little under the rest, since a run begins with no response under way.
MEAN_PAUSE_SECONDS = 20.0
BLOCK = 64


@dataclass(frozen=True)
class Corpus:
    """The name says all that decides the content, since a corpus that exists is not made again."""

    name: str
    make: Callable[[Path, Path], None]


def traces_command(binary: Path, *arguments: object) -> None:
    subprocess.run([str(binary), "traces", *map(str, arguments)], check=True)


def steady(count: int) -> Corpus:
    """Traces of real shape, whose long pauses are cut so that lanes send at the rate of InferenceX's point.

    The idle guard could cut them too, but it would wake thousands of lanes at the same moment.
    """

    def make(binary: Path, folder: Path) -> None:
        traces_command(binary, "synth", "--count", count, "--output", folder)
        files = sorted(folder.iterdir())
        pauses = [entry.get("think_time", 0.0) for file in files for entry in json.loads(file.read_bytes())["requests"]]
        cap = bisect.bisect(range(3600), MEAN_PAUSE_SECONDS, key=lambda s: statistics.fmean(min(p, s) for p in pauses))
        for file in files:
            write(file, cut_pauses(json.loads(file.read_bytes()), cap))

    return Corpus(f"steady-{count}-pause-{MEAN_PAUSE_SECONDS:g}", make)


def cut_pauses(trace: dict[str, Any], cap: float) -> dict[str, Any]:
    cut = 0.0
    for entry in trace["requests"]:
        if entry.get("think_time", 0.0) > cap:
            cut += entry["think_time"] - cap
            entry["think_time"] = float(cap)
        for timed in [entry, *entry.get("requests", [])]:
            timed["t"] = round(timed["t"] - cut, 3)
    return trace


def shrunk(count: int, min_output: int) -> Corpus:
    """Traces of real shape in 2,048 tokens, with outputs long enough for `min_output` chunks."""

    def make(binary: Path, folder: Path) -> None:
        whole = folder.with_suffix(".jsonl")
        whole.unlink(missing_ok=True)
        traces_command(binary, "synth", "--count", count, "--output", whole)
        traces_command(binary, "shrink", whole, "--max-context", 2048, "--block-size", 16, "--output", folder)
        whole.unlink()
        for file in folder.iterdir():
            trace = json.loads(file.read_bytes())
            for entry in trace["requests"]:
                for request in entry.get("requests", [entry]):
                    request["out"] = max(request["out"], min_output)
            write(file, trace)

    return Corpus(f"shrunk-{count}-out-{min_output}", make)


def uniform(output_tokens: int) -> Corpus:
    """One trace of tiny prompts and equal outputs, so that nearly all of a client's work is in the chunks."""

    def make(_: Path, folder: Path) -> None:
        folder.mkdir()
        turn = {"type": "s", "model": "model", "out": output_tokens, "api_time": 1.0}
        turns = [{**turn, "t": float(n), "in": BLOCK * (n + 1), "hash_ids": list(range(1, n + 2))} for n in range(2)]
        trace = {"id": "uniform", "models": ["model"], "block_size": BLOCK, "hash_id_scope": "local"}
        write(folder / "uniform.json", {**trace, "tool_tokens": 0, "system_tokens": 0, "requests": turns})

    return Corpus(f"uniform-{output_tokens}", make)


def write(file: Path, trace: dict[str, Any]) -> None:
    file.write_text(json.dumps(trace, separators=(",", ":")))
