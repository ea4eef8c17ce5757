"""The command line and the environment of each client."""

import os
from pathlib import Path

from .corpora import Corpus
from .experiments import Experiment, Fixed, Replay
from .server import MODEL
from .work import TOKENIZER, Work

# InferenceX's settings, less the cache pressure, whose requests would only lengthen each run. The harness caches its
# prompts only if it is told the type of the data set.
REPLAY_FLAGS = """
    --scenario inferencex-agentx-mvp --unsafe-override --random-seed 42 --use-server-token-count --slice-duration 1
    --trace-idle-gap-cap-seconds 300 --no-server-metrics --no-gpu-telemetry --ui-type none --output-artifact-dir out
    --custom-dataset-type weka_trace
"""
START_POINTS = "--trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.75"
FIXED_FLAGS = """
    --backend openai --dataset-name random --random-input-len 128 --ignore-eos --disable-tqdm
    --percentile-metrics ttft,tpot,itl,e2el --save-result --result-dir . --result-filename result.json
"""


def command(experiment: Experiment, work: Work, url: str, harness_workers: int) -> list[str]:
    """Installs or makes whatever the command needs."""
    client, load = experiment.client, experiment.load
    if client == "floor":
        assert isinstance(load, Fixed) and load.requests == load.streams
        return [str(work.floor), url.removeprefix("http://"), str(load.streams), str(load.output_tokens)]
    model = ["--model", MODEL, "--tokenizer", TOKENIZER if client == "harness" else str(work.tokenizer())]
    if isinstance(load, Fixed):
        program = [str(work.vllm_rs()), "bench", "serve"] if client == "vllm-rs" else [str(work.tracemill), "bench"]
        size = f"--max-concurrency {load.streams} --num-prompts {load.requests}"
        size += f" --random-output-len {load.output_tokens}"
        return [*program, "--base-url", url, *model, *FIXED_FLAGS.split(), *size.split()]
    corpus = work.corpus(load.corpus)
    flags = ["--url", url, *model, "--input-file", str(corpus), *replay_flags(load)]
    if isinstance(load.corpus, Corpus):
        # Or the harness would build no more traces than --request-count.
        flags += ["--num-dataset-entries", str(len(list(corpus.iterdir())))]
    if client == "harness":
        return [str(work.harness()), "profile", *flags, "--workers-max", str(harness_workers)]
    return [str(work.tracemill), "profile", *flags]


def replay_flags(load: Replay) -> list[str]:
    flags = f"{REPLAY_FLAGS} {load.flags} --concurrency {load.lanes} --benchmark-duration {load.seconds}"
    if "--trajectory-start" not in load.flags:
        flags += f" {START_POINTS}"
    # The longest responses take minutes, which a timed run does not wait for.
    end = f"--request-count {load.requests}" if load.requests else "--benchmark-grace-period 2"
    return f"{flags} {end}".split()


def environment(work: Work, folder: Path, prompt_cache: Path) -> dict[str, str]:
    """None of the user's variables, so that no key, proxy or setting reaches a client. Nothing may go online."""
    return {
        "PATH": os.defpath,
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "HF_HUB_CACHE": str(work.hub_cache()),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "AIPERF_DATASET_MMAP_BASE_PATH": str(folder),
        "AIPERF_DATASET_MMAP_CACHE_DIR": str(prompt_cache),
        "AIPERF_DATASET_CONFIGURATION_TIMEOUT": "1800",
        "AIPERF_SERVICE_PROFILE_CONFIGURE_TIMEOUT": "1800",
        "AIPERF_HTTP_TCP_USER_TIMEOUT": "900000",
    }
