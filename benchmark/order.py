"""The order of the runs. Every experiment has one before any has two, so a short benchmark is still a whole one."""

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


def run_all(
    chosen: dict[str, Experiment], runs: int, deadline: float, measure: Measure, results: Results, file: Path
) -> None:
    """Adds the runs that are missing. A repeat that would end after `deadline`, in monotonic time, is left out."""

    def add(name: str) -> bool:
        print(f"{name}, run {len(results.good(name)) + 1}: ", end="", file=sys.stderr, flush=True)
        run = attempt(name, chosen[name], measure)
        print(f"FAILED: {run.error}" if run.error else f"{run.seconds:.0f} s", file=sys.stderr)
        results.runs.append(run)
        results.save(file)
        return not run.error

    working = [name for name in chosen if results.good(name) or (runs > 0 and add(name))]
    to_repeat = [name for name in working if not chosen[name].once]
    while to_repeat:
        # The one that has had the least time goes next, so that the repeats that are left out are few and slow.
        name = min(to_repeat, key=lambda name: sum(run.seconds for run in results.good(name)))
        done = results.good(name)
        if len(done) >= runs or time.monotonic() + done[-1].seconds > deadline or not add(name):
            to_repeat.remove(name)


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
