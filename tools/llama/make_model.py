"""Downloads a small chat model, and writes it in llama.cpp's format: make_model.py FILE.gguf"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, TokenType, get_tensor_name_map
from gguf.quants import quantize
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import deserialize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Json = dict[str, Any]
Weights = NDArray[numpy.float32]


def download(name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return Path(hf_hub_download(MODEL, name, local_dir=folder)).read_bytes()


def add_architecture(writer: GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: GGUFWriter, config: Json, tokenizer: Json) -> None:
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    numbers = range(len(tokens))
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types(
        [TokenType.CONTROL if number in control else TokenType.NORMAL for number in numbers]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    # These are llama.cpp's names for byte-pair encoding, and for this model's way to split words.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_weights(file: bytes) -> Iterator[tuple[str, Weights]]:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    tensors: list[tuple[str, Json]] = deserialize(file)  # type: ignore[no-untyped-call]
    for name, tensor in sorted(tensors):
        if tensor["dtype"] != "BF16":
            sys.exit(f"error: {name} is of the type {tensor['dtype']}, and only BF16 can be read")
        upper = numpy.frombuffer(tensor["data"], "<u2")
        halves = numpy.stack([numpy.zeros_like(upper), upper], axis=1)
        yield name, halves.view("<f4").reshape(tensor["shape"])


def pair_rotated_rows(weights: Weights, head_size: int) -> Weights:
    """Hugging Face rotates row i of a head with row i + head_size / 2, and llama.cpp with the next."""
    half = head_size // 2
    heads = range(0, len(weights), head_size)
    rows = [head + row + offset for head in heads for row in range(half) for offset in (0, half)]
    return weights[rows]


def add_weights(writer: GGUFWriter, config: Json, file: bytes) -> None:
    names = get_tensor_name_map(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in read_weights(file):
        layer = name.removesuffix(".weight")
        if layer.endswith(("q_proj", "k_proj")):
            weights = pair_rotated_rows(weights, head_size)
        kind = GGMLQuantizationType.Q8_0 if weights.ndim == 2 else GGMLQuantizationType.F32
        writer.add_tensor(f"{names[layer]}.weight", quantize(weights, kind), raw_dtype=kind)


def main(target: Path) -> None:
    config = json.loads(download("config.json"))
    # The file gets its name only once it is whole.
    unfinished = target.with_suffix(".part")
    writer = GGUFWriter(unfinished, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, config, json.loads(download("tokenizer.json")))
    add_weights(writer, config, download("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
