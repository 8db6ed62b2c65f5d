"""The workload of a trial: loads the model, runs it on made-up input, and checks what comes out."""

from __future__ import annotations

import inspect
import sys
from contextlib import nullcontext
from typing import Any

import torch
import transformers

from . import quantisation, weights
from .architecture import DTYPES, walk
from .counting import HostMemory
from .errors import Mistake, Refusal, one_line
from .inputs import image_shape, is_a_dual_encoder, takes

AUDIO_SECONDS = 30
SAMPLES_A_SECOND = 16_000
FRAMES_A_SECOND = 100
# The tokens of each text that a dual encoder compares its images with.
LABEL_LENGTH = 16
NOT_FINITE = "the output is not finite: the weights are damaged, or overflow this dtype"


def run(request: dict[str, Any], values: dict[str, str]) -> None:
    """Runs the model of `request` with these parameters. A refusal ends the process with one line."""
    sizes = {name: int(value) for name, value in values.items() if name not in ("dtype", "weights")}
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    try:
        model = weights.load(request, DTYPES[values["dtype"]], values["weights"] == "real")
        with torch.no_grad(), HostMemory(model) if request["device"] == "cpu" else nullcontext():
            for _ in range(sizes["iterations"]):
                shape = generate(model, sizes) if "new_tokens" in sizes else forward(model, sizes)
        if request["is_quantised"] and values["weights"] == "real":
            quantisation.check_held(model, request["checkpoint_bytes"])
    except Refusal as refusal:
        sys.exit(f"the model failed: {refusal}")
    except ImportError as error:
        sys.exit(f"the model needs another package: {one_line(error)}")
    print(f"{type(model).__name__}: {sizes['iterations']} iterations; every output was finite, of shape {shape}")


def forward(model: Any, sizes: dict[str, int]) -> list[int]:
    """Runs one pass. The check is on the host, where it costs the GPU no memory and no kernel."""
    # A classifier that is built on a language model finds each text's end by this token.
    text = model.config.get_text_config()
    if "sequence_length" in sizes and getattr(text, "pad_token_id", None) is None:
        text.pad_token_id = 0
    outputs = model(**inputs(model, sizes), return_dict=True).values()
    output = next(each for each in outputs if torch.is_tensor(each)).cpu()
    if len(output) != sizes["batch"]:
        raise Mistake(f"the output has the shape {list(output.shape)}, for a batch of {sizes['batch']}")
    if output.numel() and not all(end.isfinite() for end in output.aminmax()):
        raise Mistake(NOT_FINITE)
    return list(output.shape)


def generate(model: Any, sizes: dict[str, int]) -> list[int]:
    """Decodes greedily from a key/value cache, and never stops early."""
    steps = 0

    def check(_tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        nonlocal steps
        steps += 1
        # A forbidden token's score is minus infinity, so only the best must be finite.
        if not scores.cpu().amax(dim=-1).isfinite().all():
            raise Mistake(NOT_FINITE)
        return scores

    # A checkpoint's own settings are left out, since random weights have none.
    usual = transformers.GenerationConfig.from_model_config(model.config)
    tokens = {name: getattr(usual, f"{name}_token_id") for name in ("bos", "eos", "pad", "decoder_start")}
    model.generation_config = transformers.GenerationConfig(**{f"{name}_token_id": it for name, it in tokens.items()})
    count = sizes["new_tokens"]
    output = model.generate(
        **inputs(model, sizes),
        min_new_tokens=count,
        max_new_tokens=count,
        use_cache=True,
        logits_processor=transformers.LogitsProcessorList([check]),
    )
    if (len(output), steps) != (sizes["batch"], count):
        raise Mistake(f"it gave {steps} tokens for {len(output)} inputs, and not {count} for {sizes['batch']}")
    return list(output.shape)


def inputs(model: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """One batch on the model's device."""
    config, batch = model.config, sizes["batch"]
    if "sequence_length" in sizes:
        return text_inputs(model, batch, sizes["sequence_length"], pads_left="new_tokens" in sizes)
    if "image_size" in sizes:
        (channels, usual), side = image_shape(config), sizes["image_size"]
        given = {"pixel_values": batch_of(torch.randn(channels, side, side, dtype=model.dtype), batch, model)}
        if side != usual and "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
            given["interpolate_pos_encoding"] = True
        return {**given, **(text_inputs(model, batch, LABEL_LENGTH, False) if is_a_dual_encoder(model) else {})}
    return {takes(model): batch_of(torch.randn(audio_shape(model), dtype=model.dtype), batch, model)}


def text_inputs(model: Any, batch: int, length: int, pads_left: bool) -> dict[str, Any]:
    """A batch of made-up texts, each of `length` tokens, with their attention mask."""
    # A special token could stand for an image that is not there.
    fields = walk(model.config.to_dict())
    special = {it for key, it in fields if key.endswith(("_token_id", "_token_index")) and isinstance(it, int)}
    vocabulary = min(model.config.get_text_config().vocab_size, 1000)
    ordinary = torch.tensor([token for token in range(vocabulary) if token not in special])
    tokens = ordinary[torch.randint(len(ordinary), (length,))]
    # An encoder and decoder that classifies looks for the end of the text.
    if model.config.is_encoder_decoder and isinstance(getattr(model.config, "eos_token_id", None), int):
        tokens[-1] = model.config.eos_token_id
    given = {"input_ids": batch_of(tokens, batch, model), "attention_mask": batch_of(torch.ones_like(tokens), batch, model)}
    # The texts of a real batch differ in length, and attention needs more memory once any is padded.
    if batch > 1 and length > 1:
        given["attention_mask"][-1, 0 if pads_left else -1] = 0
    return given


def audio_shape(model: Any) -> tuple[int, ...]:
    """The shape of one clip: its samples, or the frames of its spectrogram."""
    config = getattr(model.config, "encoder_config", model.config)
    bins = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", None)
    if config.model_type == "whisper":
        return config.num_mel_bins, 2 * config.max_source_positions
    if hasattr(config, "feature_projection_input_dim"):
        return AUDIO_SECONDS * FRAMES_A_SECOND // 2, config.feature_projection_input_dim
    if bins is None:
        return (AUDIO_SECONDS * SAMPLES_A_SECOND,)
    return config.max_length if takes(model) == "input_values" else AUDIO_SECONDS * FRAMES_A_SECOND, bins


def batch_of(example: torch.Tensor, batch: int, model: Any) -> torch.Tensor:
    """Repeats `example` on the device, so that a batch too large for a GPU cannot exhaust the host first."""
    whole = torch.empty((batch, *example.shape), dtype=example.dtype, device=model.device)
    weights.repeat(example.view(-1), whole.view(-1))
    return whole
