"""Runs a command and follows the CPU time and the memory of its whole process tree. Linux only."""

import bisect
import contextlib
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from .errors import require

# The first request of a fast client falls into the first seconds, where CPU time is therefore sampled more often.
EARLY_SECONDS, EARLY_INTERVAL, INTERVAL = 8.0, 0.005, 0.05
# Reading PSS walks a process's page tables, which would disturb it if done often. It gets 2% of a core at most.
PSS_INTERVAL, PSS_SHARE = 2.0, 0.02
# A starved process runs for the first part of each period, as under a CPU quota. Its start-up is spared.
STARVE_AFTER, STARVE_PERIOD, STARVE_SHARE = 2.0, 0.5, 0.1


@dataclass
class Usage:
    start_ns: int
    end_ns: int = 0
    status: int = 0
    # Unix times, and the CPU seconds that the tree had used by then.
    times_ns: list[int] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    # The kernel's exact peak for the first process, and the peaks of sampled sums over the tree.
    peak_rss_bytes: int = 0
    peak_pss_bytes: int = 0
    peak_anonymous_bytes: int = 0
    processes: int = 0

    def cpu_at(self, at_ns: int) -> float:
        after = bisect.bisect_right(self.times_ns, at_ns)
        if after in (0, len(self.times_ns)):
            return self.cpu_seconds[-1] if after else 0.0
        (t0, t1), (c0, c1) = self.times_ns[after - 1 : after + 1], self.cpu_seconds[after - 1 : after + 1]
        return c0 + (c1 - c0) * (at_ns - t0) / (t1 - t0)

    @property
    def peak_bytes(self) -> int:
        """PSS counts a page that several processes share once. For a lone process, RSS is exact and no smaller."""
        return max(self.peak_rss_bytes, self.peak_pss_bytes)


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def bytes_of(key: str, text: str) -> int:
    found = re.search(rf"^{key}:\s+(\d+) kB", text, re.MULTILINE)
    return int(found[1]) * 1024 if found else 0


class Tree:
    """A session's leader and its descendants. One that ends keeps the CPU time at which it was last seen."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.live = {root: 0.0}
        self.ended_seconds = 0.0
        self.listed = {root}

    def discover(self) -> None:
        listed = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        for pid in sorted(listed - self.listed):
            fields = read_proc(pid, "stat").rpartition(")")[2].split()
            if fields and (int(fields[1]) in self.live or int(fields[3]) == self.root):
                self.live[pid] = 0.0
        self.listed = listed

    def cpu_seconds(self) -> float:
        for pid in list(self.live):
            try:
                # What clock_getcpuclockid(3) gives. Unlike /proc, this clock counts nanoseconds.
                self.live[pid] = time.clock_gettime(~pid << 3 | 2)
            except OSError:
                self.ended_seconds += self.live.pop(pid)
        return self.ended_seconds + sum(self.live.values())

    def kill(self) -> None:
        self.discover()
        self.cpu_seconds()
        for pid in self.live:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def run(command: list[str], folder: Path, env: dict[str, str], limit_seconds: float, starve: bool = False) -> Usage:
    """Runs the command in `folder`, with its output in `client.log` there. No process of it is left afterwards."""
    with (folder / "client.log").open("wb") as log:
        usage = Usage(start_ns=time.time_ns())
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    tree = Tree(process.pid)
    try:
        follow(tree, usage, limit_seconds, starve)
        process.returncode = usage.status
    finally:
        tree.kill()
        process.wait()
    return usage


def follow(tree: Tree, usage: Usage, limit_seconds: float, starve: bool) -> None:
    start, next_pss = time.monotonic(), 0.0
    while True:
        elapsed = time.monotonic() - start
        require(elapsed < limit_seconds, f"the client did not end within {limit_seconds:.0f} s")
        tree.discover()
        usage.times_ns.append(time.time_ns())
        usage.cpu_seconds.append(tree.cpu_seconds())
        usage.processes = max(usage.processes, len(tree.live))
        # The peak in wait4's answer would include this process's own, which a child inherits.
        usage.peak_rss_bytes = max(usage.peak_rss_bytes, bytes_of("VmHWM", read_proc(tree.root, "status")))
        if len(tree.live) > 1 and elapsed >= next_pss:
            before = time.process_time()
            maps = [read_proc(pid, "smaps_rollup") for pid in tree.live]
            usage.peak_pss_bytes = max(usage.peak_pss_bytes, sum(bytes_of("Pss", text) for text in maps))
            anonymous = sum(bytes_of("Pss_Anon", text) for text in maps)
            usage.peak_anonymous_bytes = max(usage.peak_anonymous_bytes, anonymous)
            next_pss = elapsed + max(PSS_INTERVAL, (time.process_time() - before) / PSS_SHARE)

        pid, status, resources = os.wait4(tree.root, os.WNOHANG)
        if pid:
            usage.end_ns, usage.status = time.time_ns(), os.waitstatus_to_exitcode(status)
            # Sampling misses the last moments of each process, and wait4 the processes that nobody waited for.
            usage.times_ns.append(usage.end_ns)
            usage.cpu_seconds.append(max(usage.cpu_seconds[-1], resources.ru_utime + resources.ru_stime))
            return
        if starve and elapsed >= STARVE_AFTER:
            os.killpg(tree.root, signal.SIGSTOP)
            time.sleep(STARVE_PERIOD * (1 - STARVE_SHARE))
            os.killpg(tree.root, signal.SIGCONT)
            time.sleep(STARVE_PERIOD * STARVE_SHARE)
        else:
            time.sleep(EARLY_INTERVAL if elapsed < EARLY_SECONDS else INTERVAL)
