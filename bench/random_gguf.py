#!/usr/bin/env python3
"""Write a GGUF file with Llama 3.2 1B's shapes and random Q4_0 weights, for a machine with no real one.

Needs the gguf package.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np

LAYERS, WIDTH, FEED_FORWARD, HEADS, KEY_VALUE_HEADS, VOCABULARY = 16, 2048, 8192, 32, 8, 128_256
HEAD = WIDTH // HEADS
DISTINCT_ROWS = 128
KIND = gguf.GGMLQuantizationType.Q4_0


def add_matrix(writer: gguf.GGUFWriter, name: str, rows: int, columns: int) -> None:
    block = np.random.default_rng(0).normal(0, columns**-0.5, (DISTINCT_ROWS, columns)).astype(np.float32)
    tiled = np.tile(gguf.quantize(block, KIND), (rows // DISTINCT_ROWS, 1))
    writer.add_tensor(f"{name}.weight", tiled, raw_dtype=KIND)


def add_norm(writer: gguf.GGUFWriter, name: str) -> None:
    writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    writer = gguf.GGUFWriter(parser.parse_args().file, "llama")
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_VALUE_HEADS)
    writer.add_rope_dimension_count(HEAD)
    writer.add_layer_norm_rms_eps(1e-5)

    add_matrix(writer, "token_embd", VOCABULARY, WIDTH)
    add_norm(writer, "output_norm")
    matrices = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (KEY_VALUE_HEADS * HEAD, WIDTH),
        "attn_v": (KEY_VALUE_HEADS * HEAD, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_gate": (FEED_FORWARD, WIDTH),
        "ffn_up": (FEED_FORWARD, WIDTH),
        "ffn_down": (WIDTH, FEED_FORWARD),
    }
    for layer in range(LAYERS):
        add_norm(writer, f"blk.{layer}.attn_norm")
        add_norm(writer, f"blk.{layer}.ffn_norm")
        for name, shape in matrices.items():
            add_matrix(writer, f"blk.{layer}.{name}", *shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
