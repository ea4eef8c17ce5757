"""Run with `python3 -m unittest discover -s benchmark/tests` from the repository's root."""

import json
import math
import sys
import tempfile
import unittest
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

from benchmark import corpora, evidence, server, table, usage
from benchmark.errors import BenchmarkError
from benchmark.experiments import Fixed, Replay, Sizes, experiments
from benchmark.order import run_all
from benchmark.results import Results, Run
from benchmark.rows import rows


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(redirect_stderr(StringIO()))
        self.results = Results({}, "a machine", "abc", "today")


class Usage(InFolder):
    def test_cpu_and_memory_include_a_descendant_that_nobody_waits_for(self):
        script = """if True:
            import os, time
            done, hold = os.pipe()
            if os.fork() == 0:
                held = b"x" * 100_000_000
                while time.process_time() < 0.5: pass
                time.sleep(2 * %f)
                os._exit(0)
            os.close(hold)
            os.read(done, 1)
        """
        used = usage.run([sys.executable, "-c", script % usage.PSS_INTERVAL], self.folder, {}, 120)
        self.assertEqual((used.status, used.processes), (0, 2))
        self.assertGreater(used.cpu_at(used.end_ns), 0.5)
        self.assertGreater(used.peak_bytes, 100e6)

    def test_a_client_that_hangs_is_ended(self):
        with self.assertRaisesRegex(BenchmarkError, "did not end"):
            usage.run([sys.executable, "-c", "import time; time.sleep(600)"], self.folder, {}, 0.2)


class Evidence(InFolder):
    def replay(self, first_token_ms=13.0, tokens=2, count=1, outcome="completed"):
        line = {"outcome": outcome, "request_id": "a-1", "max_tokens": 2, "body_bytes": 9, "output_tokens": 2}
        line |= {"first_byte_ns": 1_000_000, "end_ns": 12_000_000, "chunks_ns": [11_000_000, 12_000_000]}
        (self.folder / "log").write_text(json.dumps(line, separators=(",", ":")) + "\n")
        metrics = {"time_to_first_token": first_token_ms, "request_latency": 14.0, "output_sequence_length": tokens}
        record = {
            "metadata": {"x_request_id": "a-1", "benchmark_phase": "profiling"},
            "metrics": {tag: {"value": value} for tag, value in metrics.items() if value},
        }
        summary = {tag: {"p50": value, "p90": value, "p99": value} for tag, value in metrics.items()}
        (out := self.folder / "out").mkdir(exist_ok=True)
        (out / "profile_export.jsonl").write_text(json.dumps(record) + "\n")
        (out / "profile_export_aiperf.json").write_text(json.dumps({**summary, "request_count": {"avg": count}}))
        served = server.read_log(self.folder / "log")
        return evidence.of_replay("harness", Replay(Path(), 1, requests=1), self.folder, served)

    def test_the_error_is_the_clients_time_less_the_servers(self):
        found = self.replay()
        self.assertEqual((found.figures["ttft_error_p99_ms"], found.measured[0].chunks), (3.0, 2))

    def test_work_that_was_not_done_fails_the_run(self):
        for fault in ({"tokens": 1}, {"count": 2}, {"outcome": "disconnected"}, {"first_token_ms": None}):
            with self.subTest(fault), self.assertRaises(BenchmarkError):
                self.replay(**fault)
        with self.assertRaisesRegex(BenchmarkError, "1 of 2"):
            evidence.of_fixed("vllm-rs", Fixed(1, 2, 2), self.folder, self.replay().load)


class Order(InFolder):
    def test_a_failure_stops_nothing_and_a_second_start_adds_only_what_is_missing(self):
        known = experiments(Sizes(), None)
        chosen = {name: known[name] for name in ("start/tracemill", "chunk/floor", "endurance")}
        file, calls = self.folder / "results.json", []

        def measure(experiment):
            calls.append(experiment)
            if len(calls) == 1:
                raise BenchmarkError("broken")
            return {"value": len(calls)}

        run_all(chosen, 3, -math.inf, measure, self.results, file)
        self.assertEqual([len(self.results.good(name)) for name in chosen], [0, 1, 1])
        resumed = Results.open(file, {})
        run_all(chosen, 3, math.inf, measure, resumed, file)
        self.assertEqual([len(resumed.good(name)) for name in chosen], [3, 3, 1])


class Table(InFolder):
    def test_medians_decide_and_the_docs_keep_their_text(self):
        shown = [row for row in rows(Sizes()) if row.group in ("request", "starved")]
        for name, values in {"request/tracemill": [0.1, 0.3, 9.0], "request/harness": [3.9]}.items():
            self.results.runs += [Run(name, 1, 0, {"cpu_per_request_ms": value}) for value in values]
        self.results.runs.append(Run("starved", 1, 0, {}, "broken"))
        (page := self.folder / "page.md").write_text(f"before\n{table.BEGIN}\nold\n{table.END}\nafter\n")
        table.write_into(page, text := table.markdown(shown, self.results))
        self.assertIn("| 0.300 ms | harness: 3.90 ms | 13.0× less | 15× less | **missed** | 3, 1 |", text)
        self.assertIn("| **failed** | 0, 0 (1 failed) |", text)
        self.assertEqual(page.read_text(), f"before\n{table.BEGIN}\n{text}{table.END}\nafter\n")

    def test_the_rows_use_exactly_the_experiments(self):
        used = {name for row in rows(Sizes()) for name in row.experiments}
        self.assertEqual(used, set(experiments(Sizes(), Path())))


class Corpora(unittest.TestCase):
    def test_a_cut_pause_moves_all_that_follows(self):
        entries = [{"t": 0.0}, {"t": 101.0, "think_time": 100.0}, {"t": 103.0, "requests": [{"t": 104.0}]}]
        cut = [{"t": 0.0}, {"t": 11.0, "think_time": 10.0}, {"t": 13.0, "requests": [{"t": 14.0}]}]
        self.assertEqual(corpora.cut_pauses({"requests": entries}, 10), {"requests": cut})
