"""Sends Python's writes to a scratch folder, and shows the program its own changes there.

This is only so that a program which saves things can run. It is the kernel that keeps the user's files safe, from this
process and from any that it starts. The changes are all on disk, so each of those Pythons sees the same.
"""

from __future__ import annotations

import builtins
import errno
import hashlib
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from .settings import CACHES, OVERLAY_FOLDER, SCRATCH_FOLDER

# The copy of each file that was written, under its whole path, and a marker for each that was removed.
COPIES, REMOVED = f"{OVERLAY_FOLDER}/copies", f"{OVERLAY_FOLDER}/removed"
DIRECT = tuple(f"{folder}/" for folder in [*CACHES, SCRATCH_FOLDER, "/dev", "/proc", "/sys"])
READERS = ["stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr"]
CHANGERS = ["chmod", "chown", "utime", "truncate", "setxattr", "removexattr"]
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

real = SimpleNamespace(**vars(os), open_file=io.open)


def whole(path: Any, options: dict[str, Any] | None = None) -> str | None:
    """`path` from the root, as the program knows it. `None` for one that is written directly, or is a descriptor."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
        return None
    folder = (options or {}).get("dir_fd")
    name = os.path.abspath(
        os.path.join("" if folder is None else real.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(path))
    )
    name = name[len(COPIES) :] if name.startswith(f"{COPIES}/") else name
    return (
        None
        if f"{name}/".startswith(DIRECT) and not name.startswith("/dev/shm/") and not exists(COPIES + name)
        else name
    )


def exists(path: str) -> bool:
    return bool(real.access(path, os.F_OK, follow_symlinks=False))


def is_a_folder(path: str) -> bool:
    return exists(f"{path}/.")


def marker(name: str) -> str:
    return f"{REMOVED}/{hashlib.sha256(os.fsencode(name)).hexdigest()}"


def is_the_users(name: str) -> bool:
    """Whether the user has this file, and the program has not removed it."""
    return exists(name) and not exists(marker(name))


def for_reading(path: Any, options: dict[str, Any] | None = None) -> Any:
    name = whole(path, options)
    if name is None:
        return path
    if is_the_users(name) and (is_a_folder(name) or not exists(COPIES + name)):
        return path if exists(os.fsdecode(path)) else name
    return COPIES + name if exists(COPIES + name) or exists(name) else path


def for_writing(path: Any, options: dict[str, Any] | None = None, keeps_contents: bool = True) -> Any:
    """The path of the copy. Its folder is made, since the program may have left that to `mkdir`, which was refused."""
    name = whole(path, options)
    if name is None:
        return path
    copy = COPIES + name
    make_folder_of(copy)
    if is_the_users(name) and not exists(copy):
        with suppress(FileExistsError):
            if is_a_folder(name):
                real.mkdir(copy)
            else:
                copy_file(name, copy, keeps_contents)
    return copy


def for_replacing(path: Any) -> Any:
    """Does as `for_writing` does for a file of results, which must not replace one in a download cache either."""
    name = os.path.abspath(path)
    if name.startswith(tuple(f"{cache}/" for cache in CACHES)):
        make_folder_of(COPIES + name)
        return COPIES + name
    return for_writing(path, keeps_contents=False)


def make_folder_of(path: str) -> None:
    folder = os.path.dirname(path)
    if not exists(folder):
        make_folder_of(folder)
        with suppress(FileExistsError):
            real.mkdir(folder)


def copy_file(source: str, target: str, keeps_contents: bool) -> None:
    with real.open_file(target, "xb") as new:
        if keeps_contents and stat.S_ISREG(real.stat(source).st_mode):
            with real.open_file(source, "rb") as old:
                while os.sendfile(new.fileno(), old.fileno(), None, 1 << 30):
                    pass


def open_file(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    # An opener, such as tempfile's, opens a file of its own choice with `os.open`.
    if options.get("opener"):
        return real.open_file(file, mode, *arguments, **options)
    is_written = any(letter in mode for letter in "wax+")
    path = for_writing(file, keeps_contents="w" not in mode) if is_written else for_reading(file)
    try:
        return real.open_file(path, mode, *arguments, **options)
    except OSError as error:
        error.filename = file
        raise


def open_descriptor(path: Any, flags: int, *arguments: Any, **options: Any) -> int:
    path = for_writing(path, options, not flags & os.O_TRUNC) if flags & WRITING else for_reading(path, options)
    return int(real.open(path, flags, *arguments, **options))


def redirected(function: Any, where: Callable[..., Any], path: Any, *arguments: Any, **options: Any) -> Any:
    return function(where(path, options), *arguments, **options)


def remove(function: Any, path: Any, **options: Any) -> None:
    name = whole(path, options)
    if name is not None and function is real.rmdir and names_in(name):
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
    function(for_writing(path, options, keeps_contents=False), **options)
    if name is not None and exists(name):
        real.open_file(marker(name), "w").close()


def rename(source: Any, target: Any, **options: Any) -> None:
    old = whole(source, {"dir_fd": options.get("src_dir_fd")})
    new = for_writing(target, {"dir_fd": options.get("dst_dir_fd")}, keeps_contents=False)
    if old is not None and is_the_users(old) and is_a_folder(old):
        with suppress(FileExistsError):
            real.mkdir(new)
        for name in names_in(old):
            rename(f"{old}/{name}", f"{new}/{name}")
        remove(real.rmdir, old)
        return
    real.replace(source if old is None else for_writing(old), new, **options)
    if old is not None and exists(old):
        real.open_file(marker(old), "w").close()


def link(function: Any, source: Any, target: Any, *arguments: Any, **options: Any) -> None:
    """A link to one of the user's files would be a way to write to it, so it leads to the copy."""
    is_relative = function is real.symlink and not os.path.isabs(source)
    function(source if is_relative else for_writing(source), for_writing(target, options), *arguments, **options)


def has_changes_in(name: str | None) -> bool:
    return name is not None and (exists(COPIES + name) or exists(marker(name)))


def names_in(path: Any = ".") -> list[Any]:
    name = whole(path)
    if name is None or not has_changes_in(name):
        return list(real.listdir(path))
    users = [it for it in real.listdir(name) if is_the_users(os.path.join(name, it))] if is_the_users(name) else []
    return list({*users, *real.listdir(COPIES + name)})


class Entry:
    """Stands in for `os.DirEntry`."""

    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return str(self.path)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False


class Entries:
    """Stands in for what `os.scandir` returns."""

    def __init__(self, folder: Any) -> None:
        self.left = iter([Entry(folder, name) for name in names_in(folder)])

    def __iter__(self) -> Iterator[Entry]:
        return self.left

    def __next__(self) -> Entry:
        return next(self.left)

    def __enter__(self) -> Entries:  # noqa: PYI034 - Python 3.9 has no Self
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.left = iter([])


def install() -> None:
    for folder in (COPIES, REMOVED):
        os.makedirs(folder, exist_ok=True)
    changed: dict[str, Any] = {
        "open": open_descriptor,
        "mkdir": partial(redirected, real.mkdir, partial(for_writing, keeps_contents=False)),
        "listdir": names_in,
        "scandir": lambda path=".": Entries(path) if has_changes_in(whole(path)) else real.scandir(path),
        **{name: rename for name in ("rename", "replace")},
        **{name: partial(link, getattr(real, name)) for name in ("link", "symlink")},
        **{name: partial(remove, getattr(real, name)) for name in ("remove", "unlink", "rmdir")},
        **{name: partial(redirected, getattr(real, name), for_reading) for name in READERS},
        **{name: partial(redirected, getattr(real, name), for_writing) for name in CHANGERS},
    }
    for name, function in changed.items():
        # Like the function that it replaces, and unlike a plain one, this does not become a method in a class.
        setattr(os, name, partial(function))
        if getattr(real, name) in os.supports_follow_symlinks:
            os.supports_follow_symlinks.add(getattr(os, name))
    builtins.open = io.open = partial(open_file)
    # Up to Python 3.10, pathlib keeps the functions that it found as it was imported.
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    for name in [name for name in changed if hasattr(accessor, name)]:
        setattr(accessor, name, io.open if getattr(accessor, name) is real.open_file else getattr(os, name))
