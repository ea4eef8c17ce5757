"""The order of the runs. Every experiment has one before any has two, so a short benchmark is still a whole one."""

import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .errors import BenchmarkError
from .experiments import Experiment
from .results import Results, Run

Measure = Callable[[Experiment], dict[str, float]]


def run_rounds(
    chosen: dict[str, Experiment], runs: int, deadline: float, measure: Measure, results: Results, file: Path
) -> None:
    """Adds the runs that are missing. A repeat that would end after `deadline`, in monotonic time, is left out."""
    for count in range(1, runs + 1):
        names = list(chosen)
        if count > 1:
            names.sort(key=lambda name: expected_seconds(results, name))
        for name in names:
            done = len(results.good(name))
            if done >= (1 if chosen[name].once else count):
                continue
            if count > 1 and time.monotonic() + expected_seconds(results, name) > deadline:
                continue
            print(f"{name}, run {done + 1}: ", end="", file=sys.stderr, flush=True)
            run = attempt(name, chosen[name], measure)
            print(f"FAILED: {run.error}" if run.error else f"{run.seconds:.0f} s", file=sys.stderr)
            results.runs.append(run)
            results.save(file)


def expected_seconds(results: Results, name: str) -> float:
    """As long as its last good run took. One that has only failed is not repeated against a deadline."""
    good = results.good(name)
    return good[-1].seconds if good else math.inf


def attempt(name: str, experiment: Experiment, measure: Measure) -> Run:
    start, foreign = time.monotonic(), foreign_cpu_seconds()
    try:
        figures, error = measure(experiment), None
    except (BenchmarkError, OSError, LookupError, ValueError, subprocess.SubprocessError) as cause:
        figures, error = {}, f"{type(cause).__name__}: {cause}"
    seconds = time.monotonic() - start
    return Run(name, seconds, (foreign_cpu_seconds() - foreign) / seconds / (os.cpu_count() or 1), figures, error)


def foreign_cpu_seconds() -> float:
    """The CPU time that the machine has spent, less that of this process and its descendants."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    own = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    busy = (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")
    return busy - sum(part.ru_utime + part.ru_stime for part in own)
