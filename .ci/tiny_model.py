"""Writes the first layers of SmolLM2 as a GGUF file, for tests against a real llama-server.

One layer writes nonsense, but speaks the real protocol with the real tokenizer, and is fast on one core.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
# Far above the trained length, which matters only for the sense of the text.
CONTEXT_TOKENS = 32768


def tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Reads bfloat16 safetensors, a type that NumPy lacks."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            halves = np.frombuffer(data, "<u2", (end - first) // 2, start + first)
            yield name, (halves.astype("<u4") << 16).view(np.float32).reshape(entry["shape"])


def describe(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], layers: int) -> None:
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], layers: int) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in tensors(folder / "model.safetensors"):
        kept_name = names.get_name(name, try_suffixes=[".weight"])
        if kept_name is None:
            continue
        if heads := rotary_heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves.
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(kept_name, gguf.quantize(weights, kind), raw_dtype=kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, default=1)
    arguments = parser.parse_args()

    paths = [Path(hf_hub_download(REPO, name)) for name in FILES]
    folder = paths[0].parent
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(arguments.output, "llama")
    describe(writer, folder, config, arguments.layers)
    add_weights(writer, folder, config, arguments.layers)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
