"""Sends the files that compiled code opens through `overlay.py` too, and saves made-up weights as holes."""

from __future__ import annotations

import io
import json
import os
from typing import Any

from . import overlay
from .imports import after_import
from .overlay import for_replacing

PIECE = 1 << 20
ZEROS = bytes(PIECE)


class FileWithHoles(io.FileIO):
    """Skips over each long run of zeros, so that a model's made-up weights take no room on disk."""

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), PIECE):
            piece = bytes(view[start : start + PIECE])
            if piece == ZEROS:
                self.seek(PIECE, os.SEEK_CUR)
            else:
                super().write(piece)
        return len(view)


def redirect(owner: Any, name: str, where: Any, position: int = 0, keyword: str = "filename") -> None:
    """Makes a function of `owner` put its path, which is at `position` or named by `keyword`, through `where`."""
    usual = getattr(owner, name)

    def with_path(*given: Any, **options: Any) -> Any:
        arguments = list(given)
        if len(arguments) > position:
            arguments[position] = where(arguments[position])
        elif keyword in options:
            options[keyword] = where(options[keyword])
        return usual(*arguments, **options)

    setattr(owner, name, with_path)


def with_pytorch(torch: Any) -> None:
    save = torch.save

    def save_with_holes(obj: Any, f: Any, *arguments: Any, **options: Any) -> None:
        if not isinstance(f, (str, os.PathLike)):
            return save(obj, f, *arguments, **options)  # type: ignore[no-any-return]
        with FileWithHoles(for_replacing(f), "w") as file:
            save(obj, file, *arguments, **options)
            file.truncate()

    torch.save = save_with_holes
    redirect(torch, "load", overlay.for_reading, keyword="f")
    redirect(torch.jit.RecursiveScriptModule, "save", for_replacing, 1, "f")
    load_script = torch.jit.load

    def load_script_through_the_host(f: Any, map_location: Any = None, *arguments: Any, **options: Any) -> Any:
        model = load_script(overlay.for_reading(f), "cpu", *arguments, **options)
        return model if map_location is None else model.to(map_location)

    torch.jit.load = load_script_through_the_host


def with_torchvision(image: Any) -> None:
    redirect(image, "write_file", for_replacing)
    redirect(image, "read_file", overlay.for_reading, keyword="path")


def with_safetensors_for_pytorch(module: Any) -> None:
    names = {dtype: name for name, dtype in module._TYPES.items()}

    def save_with_holes(tensors: dict[str, Any], filename: Any, metadata: dict[str, str] | None = None) -> None:
        """Writes the format itself: the header's length, the header in JSON, and then each tensor."""
        import torch

        header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
        end = 0
        for name, tensor in tensors.items():
            start, end = end, end + tensor.nbytes
            header[name] = {"dtype": names[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with FileWithHoles(for_replacing(filename), "w") as file, torch._C._DisableTorchDispatch():
            file.write(len(text).to_bytes(8, "little") + text)
            for tensor in tensors.values():
                if tensor.untyped_storage().is_hollow:
                    file.seek(tensor.nbytes, os.SEEK_CUR)
                elif tensor.numel():
                    file.write(tensor.detach().reshape(-1).view(torch.uint8).numpy())
            file.truncate()

    module.save_file = save_with_holes


def with_safetensors(module: Any) -> None:
    redirect(module, "safe_open", overlay.for_reading)
    redirect(module, "serialize_file", for_replacing, 1)


def for_a_database(path: Any) -> Any:
    return path if str(path) == ":memory:" or str(path).startswith("file:") else overlay.for_writing(path)


def with_tokenizers(module: Any) -> None:
    redirect(module.Tokenizer, "save", for_replacing, 1, "path")
    redirect(module.Tokenizer, "from_file", overlay.for_reading, 0, "path")


def install() -> None:
    after_import("torch", with_pytorch)
    after_import("safetensors", with_safetensors)
    after_import("safetensors.torch", with_safetensors_for_pytorch)
    after_import("torchvision.io.image", with_torchvision)
    after_import("tokenizers", with_tokenizers)
    after_import("sqlite3.dbapi2", lambda module: redirect(module, "connect", for_a_database, keyword="database"))
    after_import("cv2", lambda module: redirect(module, "imwrite", for_replacing))
