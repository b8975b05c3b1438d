"""Kernels' machine code on disk.

Numba's own cache is not read where it cannot be written, and serves one model of processor only.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import caching, codegen, compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from regretless.core.files import replacing

# LLVM's names for kinds of processor, the fastest first, and the features that each needs.
PORTABLE = {"x86-64-v3": "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave", "generic": ""}


def portable_targets(features: str | None = None) -> list[tuple[str, str]]:
    """Those that run on a processor with these features, or on this one."""
    features = codegen.get_host_cpu_features() if features is None else features
    present = {"", *features.split(",")}
    return [(name, needed) for name, needed in PORTABLE.items() if present >= {*needed.split(",")}]


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "regretless")]
    beside = Path(__file__).parents[1] / "__pycache__" / "kernels"
    return [beside, Path(AppDirs("regretless", appauthor=False).user_cache_dir)]


def writable_folder() -> Path:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    raise OSError(f"Cannot write kernels to {folder}. Name another folder in NUMBA_CACHE_DIR.")


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature and processor, so that processes need no index in common."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that machine code needs of `refresh`, which is slow
        system, processor, features = context.codegen().magic_tuple()
        others = [] if PORTABLE.get(processor) == features else portable_targets(features)
        for target in [(processor, features), *others]:
            for folder in _folders():
                with suppress(OSError, EOFError, pickle.UnpicklingError):
                    content = (folder / self._file(signature, system, *target)).read_bytes()
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        _say_compiling()
        context.refresh()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold in this process only
            return
        name = self._file(signature, *compiled.codegen.magic_tuple())
        (title, kind, (machine_code, _)), *rest = compiled._replace(type_annotation="")._reduce()
        # Numba would store all the code again, for linking, and parse it to learn this one name.
        wrapper = f'define void @"{compiled.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}'
        library = title, kind, (machine_code, llvm.parse_assembly(wrapper).as_bitcode())
        with suppress(OSError), replacing(writable_folder() / name) as file:
            file.write(serialize.dumps((library, *rest)))

    def _file(self, *key: object) -> str:
        text = repr((key, numba.__version__, sys.implementation.cache_tag))
        return f"{self._name}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


@cache
def _say_compiling() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("regretless is compiling. It does so once, and keeps the result.", file=sys.stderr)
