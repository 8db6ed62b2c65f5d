"""Writes a GGUF file with Llama 3.2 1B's layers and random weights. Needs the gguf package.

llama.cpp's own tools need a tokenizer too: give --vocabulary models/ggml-vocab-llama-spm.gguf from its source.
"""
import argparse
from pathlib import Path

import gguf
import numpy as np

LAYERS, WIDTH, FEED_FORWARD, HEADS, KEY_VALUE_HEADS, TOKENS, CONTEXT = 16, 2048, 8192, 32, 8, 128_256, 32_768
HEAD = WIDTH // HEADS
DISTINCT_ROWS = 128
LAYER_MATRICES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (KEY_VALUE_HEADS * HEAD, WIDTH),
    "attn_v": (KEY_VALUE_HEADS * HEAD, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (FEED_FORWARD, WIDTH),
    "ffn_up": (FEED_FORWARD, WIDTH),
    "ffn_down": (WIDTH, FEED_FORWARD),
}


def copy_tokenizer(writer: gguf.GGUFWriter, vocabulary: Path) -> int:
    """Returns the number of its tokens."""
    fields = gguf.GGUFReader(vocabulary).fields
    for field in fields.values():
        if field.name.startswith("tokenizer."):
            # An array has a second type: that of its items.
            writer.add_key_value(field.name, field.contents(), *field.types)
    return len(fields["tokenizer.ggml.tokens"].data)


def add_matrix(writer: gguf.GGUFWriter, kind: gguf.GGMLQuantizationType, name: str, rows: int, columns: int) -> None:
    block = np.random.default_rng(0).normal(0, columns**-0.5, (DISTINCT_ROWS, columns)).astype(np.float32)
    tiled = np.tile(gguf.quantize(block, kind), (rows // DISTINCT_ROWS, 1))
    writer.add_tensor(f"{name}.weight", tiled, raw_dtype=kind)


def add_norm(writer: gguf.GGUFWriter, name: str) -> None:
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--type", choices=["F16", "Q4_0"], default="F16")
    parser.add_argument("--vocabulary", type=Path, help="a GGUF file to take the tokenizer from")
    args = parser.parse_args()

    writer, kind = gguf.GGUFWriter(args.out, "llama"), gguf.GGMLQuantizationType[args.type]
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_VALUE_HEADS)
    writer.add_rope_dimension_count(HEAD)
    writer.add_layer_norm_rms_eps(1e-5)
    if args.vocabulary:
        tokens = copy_tokenizer(writer, args.vocabulary)
        writer.add_feed_forward_length(FEED_FORWARD)
        writer.add_context_length(CONTEXT)
        add_matrix(writer, kind, "token_embd", tokens, WIDTH)
        add_matrix(writer, kind, "output", tokens, WIDTH)
    else:  # Llama 3.2's embeddings are its output layer too.
        add_matrix(writer, kind, "token_embd", TOKENS, WIDTH)
    for layer in range(LAYERS):
        for name, shape in LAYER_MATRICES.items():
            add_matrix(writer, kind, f"blk.{layer}.{name}", *shape)
    add_norm(writer, "output_norm")
    for layer in range(LAYERS):
        add_norm(writer, f"blk.{layer}.attn_norm")
        add_norm(writer, f"blk.{layer}.ffn_norm")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
