"""The results as Markdown, and their place in the docs."""

from pathlib import Path

from .errors import require
from .results import Results
from .rows import Cells, Row

BEGIN, END = "<!-- table begins -->", "<!-- table ends -->"
# Above this share of the machine, other programs spoil a run's timings.
MAX_FOREIGN_CPU = 0.15
HEADING = ("Measure", "tracemill", "Beside", "Ratio", "Target", "Result", "Runs")


def cells(row: Row, results: Results) -> tuple[str, ...]:
    counts = [len(results.good(name)) for name in row.experiments]
    failures = sum(len(results.failed(name)) for name in row.experiments)
    found = row.judge(*map(results.medians, row.experiments)) if all(counts) else Cells("")
    result = {True: "met", False: "**missed**", None: ""}[found.is_met]
    if not all(counts):
        result = "**failed**" if failures else "not run"
    runs = ", ".join(map(str, counts)) + (f" ({failures} failed)" if failures else "")
    return (row.measure, found.ours, found.other, found.ratio, row.target, result, runs)


def markdown(rows: list[Row], results: Results) -> str:
    lines = [HEADING, ("---",) * len(HEADING), *(cells(row, results) for row in rows)]
    text = f"Measured on {results.date} at commit {results.commit}: {results.hardware}. The server is simulated.\n\n"
    text += "".join(f"| {' | '.join(line)} |\n" for line in lines)
    shown = {name for row in rows for name in row.experiments}
    if disturbed := sum(run.foreign_cpu > MAX_FOREIGN_CPU for name in shown for run in results.good(name)):
        text += f"\nOther programs took more than {MAX_FOREIGN_CPU:.0%} of the CPU during {disturbed} of these runs.\n"
    return text


def write_into(page: Path, table: str) -> None:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    require(bool(begin and end), f"{page} lacks the lines {BEGIN} and {END}")
    page.write_text(f"{before}{BEGIN}\n{table}{END}{after}", encoding="utf-8")
