"""Works out what a model takes in, and how much of it."""

from __future__ import annotations

import inspect
from typing import Any

from transformers.models.auto import modeling_auto

from .errors import Mistake
from .rules import OWN_PROGRAM

# The limit on a length where the model has none of its own.
MOST_POSITIONS = 1 << 24
# The kind of input, by the name of a model's main argument.
KINDS = {"input_ids": "text", "pixel_values": "image", "input_features": "audio", "input_values": "audio"}
# transformers' tables of the models whose work the parameters cannot describe.
OTHER_TASKS = {
    "VIDEO_CLASSIFICATION": "takes video",
    "TEXT_TO_WAVEFORM": "makes audio",
    "TEXT_TO_SPECTROGRAM": "makes audio",
    "ZERO_SHOT_OBJECT_DETECTION": "searches images for texts",
}


def takes(model: Any) -> str:
    """The name of the model's main argument. One that takes text and more gets text."""
    names = model.main_input_name
    return str(names if isinstance(names, str) else names[0])


def inputs_of(model: Any, preprocessor: Any) -> dict[str, Any]:
    """The default side of an image, and the limits on the input's tokens and the new ones, where each applies."""
    config, kind = model.config, KINDS.get(takes(model))
    if why := why_not(model):
        raise Mistake(f"{type(model).__name__} {why}, which --model cannot measure. {OWN_PROGRAM}")
    if is_a_dual_encoder(model):
        kind = "image"
    generates = model.can_generate() and not type(model).__name__.endswith("ForCTC")
    has_own_decoder = config.is_encoder_decoder or kind != "text"
    return {
        "usual_image_size": usual_side(preprocessor) or image_shape(config)[1] if kind == "image" else None,
        "positions": positions(model, "encoder") if kind == "text" else None,
        # A decoder of its own starts from a few special tokens.
        "new_tokens": positions(model, "decoder") - 4 * has_own_decoder if generates else None,
        "new_tokens_take_positions": not has_own_decoder,
    }


def why_not(model: Any) -> str | None:
    """What the model takes or makes that the runner has no input for, if anything."""
    for task, why in OTHER_TASKS.items():
        if type(model).__name__ in getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").values():
            return why
    if hasattr(model, "text_model") and hasattr(model, "audio_model"):
        return "compares audio with texts"
    given = {takes(model), "attention_mask", *(["input_ids", "pixel_values"] if is_a_dual_encoder(model) else [])}
    # `generate` starts a caption by itself.
    given |= {"input_ids"} if model.can_generate() else set()
    arguments = inspect.signature(model.forward).parameters.values()
    needed = [it.name for it in arguments if it.default is it.empty and it.kind is it.POSITIONAL_OR_KEYWORD]
    lacking = [name for name in needed if name not in given]
    # SigLIP 2's flexible models take patches in place of images.
    lacking += [it.name for it in arguments if it.name == "spatial_shapes"]
    if takes(model) not in KINDS:
        lacking.append(takes(model))
    return f"takes {lacking[0]}" if lacking else None


def usual_side(preprocessor: Any) -> int | None:
    """The side that the model's own preprocessing gives an image, if its settings say."""
    settings = preprocessor if isinstance(preprocessor, dict) else {}
    size = (settings.get("do_center_crop") is not False and settings.get("crop_size")) or settings.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or size.get("longest_edge")
    return size if isinstance(size, int) and size > 0 else None


def is_a_dual_encoder(model: Any) -> bool:
    """Whether it compares images with texts, as CLIP does."""
    return hasattr(model, "vision_model") and hasattr(model, "text_model") and not model.can_generate()


def image_shape(config: Any) -> tuple[int, int]:
    """The channels and the side of the images that the model was made for."""
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    backbone = getattr(config, "backbone_config", None)
    side = getattr(vision, "image_size", None) or getattr(backbone, "image_size", None) or 224
    return getattr(vision, "num_channels", 3), side if isinstance(side, int) else max(side)


def positions(model: Any, part: str) -> int:
    """The length of the longest sequence. It can differ between the `encoder` and the `decoder`."""
    text = model.config.get_text_config()
    keys = [f"max_{part}_position_embeddings", "max_target_positions", "max_position_embeddings", "max_seq_len"]
    most = next(filter(None, (getattr(text, key, None) for key in keys)), None)
    rope = getattr(text, "rope_scaling", None) or {}
    if most and rope.get("rope_type", rope.get("type")) in ("yarn", "dynamic"):
        most = max(most, int((rope.get("factor") or 1) * rope.get("original_max_position_embeddings", most)))
    # RoBERTa and its kin count positions from after the padding token's number.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if most and getattr(table, "padding_idx", None) is not None:
        most -= table.padding_idx + 1  # type: ignore[union-attr]
    return int(most) if most and most > 0 else MOST_POSITIONS
