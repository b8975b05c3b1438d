"""Writing a file so that a reader sees the old one or the new one, never a part."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from regretless.core.errors import InputError, shown

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"Expected the path of a file, not {shown(path)}.")
    return Path(path).expanduser()


def writable_path(path: PathLike) -> Path:
    """Where `path` leads. Refuses a place that cannot take a file, before any long work."""
    target = as_path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    return target


@contextmanager
def drafting(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """The path of an empty file that takes the place of `path` if the block ends well."""
    target = writable_path(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
        yield draft
        if target.exists() and not private:
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):  # it was moved, or could not be made
            draft.unlink()
    _sync_folder(target.parent)  # only then is the new name durable


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    with drafting(path) as draft, draft.open("wb") as file:
        yield file
        file.flush()
        _sync(file.fileno())


def _sync(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Not every disk there can do better."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    """Like PostgreSQL, it lets pass a folder that cannot be opened or that has no fsync."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except (PermissionError, IsADirectoryError):
        return
    try:
        _sync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EBADF, errno.EINVAL):
            raise
    finally:
        os.close(descriptor)
