"""The work folder: the programs, the tokenizer and the corpora, each fetched or made once."""

import hashlib
import json
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .corpora import Corpus

ROOT = Path(__file__).resolve().parent.parent
HARNESS_VERSION, VLLM_VERSION = "1.0.12", "0.35.0"
TOKENIZER = "openai-community/gpt2"
TOKENIZER_FILES = ["config.json", "merges.txt", "tokenizer.json", "tokenizer_config.json", "vocab.json"]


def call(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def build() -> Path:
    """Builds the release binaries, and gives their folder."""
    command = ["cargo", "build", "--release", "--package", "tracemill", "--package", "benchmark-floor"]
    subprocess.run(command, check=True, cwd=ROOT)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version", "1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"]) / "release"


@dataclass(frozen=True)
class Work:
    folder: Path

    @property
    def tracemill(self) -> Path:
        return self.folder / "bin" / "tracemill"

    @property
    def floor(self) -> Path:
        return self.folder / "bin" / "benchmark-floor"

    def take_binaries(self, built: Path) -> str:
        """Copies them, so that a build during the benchmark changes nothing. Gives the digest of tracemill's."""
        self.tracemill.parent.mkdir(exist_ok=True)
        for binary in (self.tracemill, self.floor):
            shutil.copy(built / binary.name, binary)
        return hashlib.sha256(self.tracemill.read_bytes()).hexdigest()[:12]

    def once(self, name: str, make: Callable[[Path], None]) -> Path:
        """A folder counts as made only once its marker exists, so an interrupted step is done again."""
        folder, marker = self.folder / name, self.folder / f"{name}.done"
        if not (marker.exists() and folder.exists()):
            print(f"making {folder}", file=sys.stderr)
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(exist_ok=True)
            make(folder)
            marker.touch()
        return folder

    def venv(self, name: str, requirement: str) -> Path:
        def install(folder: Path) -> None:
            call(sys.executable, "-m", "venv", folder)
            call(folder / "bin" / "pip", "install", "--quiet", requirement)

        return self.once(name, install) / "bin"

    def harness(self) -> Path:
        return self.venv(f"harness-{HARNESS_VERSION}", f"agentx-harness=={HARNESS_VERSION}") / "aiperf"

    def vllm_rs(self) -> Path:
        def extract(folder: Path) -> None:
            call(self.harness().with_name("pip"), "download", "--quiet", "--no-deps", "--only-binary", ":all:",
                 "--dest", folder, f"vllm=={VLLM_VERSION}")  # fmt: skip
            [wheel] = folder.glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                (folder / "vllm-rs").write_bytes(archive.read("vllm/vllm-rs"))
            (folder / "vllm-rs").chmod(0o755)
            wheel.unlink()

        return self.once(f"vllm-{VLLM_VERSION}", extract) / "vllm-rs"

    def hub_cache(self) -> Path:
        """A Hugging Face cache that holds the tokenizer. The harness cannot load one from a plain folder offline."""

        def download(folder: Path) -> None:
            # One at a time, or the cache would list the weights as missing, and offline loading would refuse it.
            for file in TOKENIZER_FILES:
                call(self.harness().with_name("hf"), "download", "--quiet", TOKENIZER, file, "--cache-dir", folder)

        return self.once("hub", download)

    def tokenizer(self) -> Path:
        return next(self.hub_cache().glob("*/snapshots/*"))

    def corpus(self, corpus: Corpus | Path) -> Path:
        if isinstance(corpus, Path):
            return corpus
        return self.once(f"corpora/{corpus.name}", lambda folder: corpus.make(self.tracemill, folder))
