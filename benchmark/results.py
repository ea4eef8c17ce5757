"""The finished runs, in one JSON file that is replaced after each of them."""

import json
import os
import platform
import re
import statistics
import subprocess
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from .usage import bytes_of
from .work import ROOT

VERSION = 1


@dataclass
class Run:
    experiment: str
    seconds: float
    # The share of the machine's CPU time that went to other programs. A busy machine spoils the timings.
    foreign_cpu: float
    figures: dict[str, float]
    error: str | None = None


@dataclass
class Results:
    sizes: dict[str, int]
    hardware: str
    commit: str
    date: str
    runs: list[Run] = field(default_factory=list)
    version: int = VERSION

    @staticmethod
    def open(file: Path, sizes: dict[str, int]) -> "Results":
        if not file.exists():
            return Results(sizes, hardware(), commit(), f"{datetime.now(UTC):%Y-%m-%d}")
        saved = json.loads(file.read_bytes())
        return Results(**{**saved, "runs": [Run(**run) for run in saved["runs"]]})

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(file)

    def good(self, experiment: str) -> list[Run]:
        return [run for run in self.runs if run.experiment == experiment and not run.error]

    def failed(self, experiment: str) -> list[Run]:
        return [run for run in self.runs if run.experiment == experiment and run.error]

    def medians(self, experiment: str) -> dict[str, float]:
        runs = [run.figures for run in self.good(experiment)]
        return {key: statistics.median(run[key] for run in runs if key in run) for key in runs[0]}


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = bytes_of("MemTotal", Path("/proc/meminfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory / 2**30:.0f} GiB, Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )


def commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, check=False, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"
