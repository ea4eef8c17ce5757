"""Measures tracemill beside its peers, and prints the table of docs/performance.md."""

import argparse
import fcntl
import hashlib
import resource
import signal
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from . import clients, runner, table
from .errors import BenchmarkError
from .experiments import QUICK, Sizes, experiments
from .order import run_all
from .results import Results
from .rows import rows
from .work import ROOT, Work, build

PAGE = ROOT / "docs" / "performance.md"


def size(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if name not in asdict(Sizes()) or not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"expected NAME=N, with N above 0 and NAME among {', '.join(asdict(Sizes()))}")
    return name, int(value)


def parse() -> argparse.Namespace:
    groups = list(dict.fromkeys(row.group for row in rows(Sizes())))
    parser = argparse.ArgumentParser(prog="python3 -m benchmark", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=groups, metavar="GROUP", help=f"among {', '.join(groups)} (default: all)")
    add("--runs", type=int, metavar="N", help="of each experiment (default: 3); 0 shows what is saved")
    add("--minutes", type=float, default=33, help="leave out repeats that would end later than this (default: 33)")
    add("--quick", action="store_true", help="one tiny run of each, to check that the benchmark works")
    add("--set", type=size, nargs="+", default=[], metavar="NAME=N", help="change sizes, as in endurance_seconds=60")
    add("--traces", type=Path, metavar="DIR", help="recorded traces, for the row `real`")
    add("--work", type=Path, default=ROOT / "target" / "benchmark", metavar="DIR", help="default: target/benchmark")
    add("--binaries", type=Path, metavar="DIR", help="take tracemill and benchmark-floor from here, without building")
    add("--fresh", action="store_true", help="drop the saved runs of these rows")
    add("--write-docs", action="store_true", help="put the table into docs/performance.md")
    args = parser.parse_args()
    if args.traces and not args.traces.exists():
        parser.error(f"--traces: {args.traces} does not exist")
    if "real" in (args.rows or []) and not args.traces:
        parser.error("the row `real` needs --traces")
    if args.write_docs and (args.quick or args.rows):
        parser.error("--write-docs needs the whole table at full size; leave out --quick and --rows")
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc, so it needs Linux")
    args.rows = args.rows or [group for group in groups if group != "real" or args.traces]
    args.runs = args.runs if args.runs is not None else 1 if args.quick else 3
    return args


def benchmark(args: argparse.Namespace, work: Work) -> int:
    deadline = time.monotonic() + args.minutes * 60
    sizes = replace(QUICK if args.quick else Sizes(), **dict(args.set))
    shown = [row for row in rows(sizes) if row.group in args.rows]
    known = experiments(sizes, args.traces and args.traces.resolve())
    chosen = {name: each for name, each in known.items() if any(name in row.experiments for row in shown)}

    binary = work.take_binaries(args.binaries or build())
    file = work.folder / "results" / f"{binary}-{hashlib.sha256(repr(sizes).encode()).hexdigest()[:6]}.json"
    results = Results.open(file, asdict(sizes))
    if args.fresh:
        results.runs = [run for run in results.runs if run.experiment not in chosen]
    # Downloads and corpora come first, so that a missing network shows at once and no run is timed with them.
    for experiment in chosen.values():
        clients.command(experiment, work, "", sizes.harness_workers)
    print(f"each run is saved in {file}", file=sys.stderr)
    run_all(chosen, args.runs, deadline, lambda each: runner.run(each, work, sizes.harness_workers), results, file)

    text = table.markdown(shown, results)
    print(text, end="")
    if args.write_docs:
        table.write_into(PAGE, text)
    return 0 if all(results.good(name) for name in chosen) else 1


def main() -> int:
    args = parse()
    work = Work(args.work.resolve())
    # The peers do not raise this limit themselves.
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        work.folder.mkdir(parents=True, exist_ok=True)
        with (work.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BenchmarkError(f"another benchmark is using {work.folder}") from None
            return benchmark(args, work)
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ninterrupted; the same command goes on from here", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
