"""Writes a 1B Llama with random f16 weights that llama.cpp's own tools run. Needs the gguf package.

llama_gguf.py VOCABULARY.gguf OUT.gguf; the vocabulary is models/ggml-vocab-llama-spm.gguf in llama.cpp's source.
"""
import argparse
from pathlib import Path

import gguf
import numpy as np

LAYERS, WIDTH, FEED_FORWARD, HEADS, KEY_VALUE_HEADS, VOCABULARY, CONTEXT = 16, 2048, 8192, 32, 8, 32_000, 32_768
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


def copy_tokenizer(writer: gguf.GGUFWriter, vocabulary: Path) -> None:
    for field in gguf.GGUFReader(vocabulary).fields.values():
        if field.name.startswith("tokenizer."):
            # An array has a second type: that of its items.
            writer.add_key_value(field.name, field.contents(), *field.types)


def add_matrix(writer: gguf.GGUFWriter, name: str, rows: int, columns: int) -> None:
    block = np.random.default_rng(0).normal(0, columns**-0.5, (DISTINCT_ROWS, columns)).astype(np.float16)
    writer.add_tensor(f"{name}.weight", np.tile(block, (rows // DISTINCT_ROWS, 1)))


def add_norm(writer: gguf.GGUFWriter, name: str) -> None:
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()

    writer = gguf.GGUFWriter(args.out, "llama")
    copy_tokenizer(writer, args.vocabulary)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_VALUE_HEADS)
    writer.add_rope_dimension_count(HEAD)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_context_length(CONTEXT)

    add_matrix(writer, "token_embd", VOCABULARY, WIDTH)
    add_matrix(writer, "output", VOCABULARY, WIDTH)
    for layer in range(LAYERS):
        for name, shape in LAYER_MATRICES.items():
            add_matrix(writer, f"blk.{layer}.{name}", *shape)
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
