"""Compiling kernels, and keeping their machine code."""

import gc
import importlib
import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest

from regretless.core import kernel, kernel_cache

START = "import numpy as np\nfrom regretless.core.kernel import inline_kernel, kernel\n"
SUMS = """
@inline_kernel
def row_of(table, row): return table[row]
@kernel
def total(values): return np.zeros(3).sum() + values.sum()
@kernel
def totals(table):
    sums = np.empty(len(table))
    for row in range(len(table)):
        sums[row] = total(row_of(table, row))
    if not len(sums):
        raise ValueError("no rows")
    return sums, row_of(table, -1)
"""
CALL = "import numpy as np, sums; assert sums.totals(np.ones((2, 3)))[0].tolist() == [3, 3]; "


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def module(name, source):
        (tmp_path / f"{name}.py").write_text(START + source)
        importlib.invalidate_caches()
        kernel._source.cache_clear()
        monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module(name)

    return module


def test_editing_a_callee_in_another_file_recompiles_its_caller(module):
    for value in (1, 20):
        module("inner", f"@kernel\ndef f(): return {value}")
        assert module("outer", "from inner import f\n@kernel\ndef g(): return f()").g() == value


def test_kernels_count_references_and_raise_and_leave_numba_as_it_was(module):
    sums, table = module("sums", SUMS), np.arange(6.0).reshape(2, 3)
    references = sys.getrefcount(table)
    assert [each.tolist() for each in sums.totals(table)] == [[3, 12], [3, 4, 5]]
    assert sys.getrefcount(table) == references
    assert sums.total(table[0]) == 3
    with pytest.raises(ValueError, match="no rows"):
        sums.totals(table[:0])
    assert gc.isenabled()
    # A user's own function may come to share the NumPy functions that were compiled for a kernel.
    total = sums.total
    theirs = numba.njit(**kernel._OPTIONS)(lambda values: total(values) + np.zeros(3).sum())
    assert theirs(table[1]) == 12


def test_a_terminal_is_told_once_and_a_damaged_file_is_compiled_again(
    module, tmp_path, monkeypatch, capsys
):
    source = "@kernel\ndef f(x): return x + 1"
    for is_terminal, is_damaged, told in [(False, True, 0), (True, False, 0), (True, True, 1)]:
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        kernel_cache._say_compiling.cache_clear()
        for file in tmp_path.glob("cache/*/*") if is_damaged else ():
            file.write_bytes(file.read_bytes()[:100])
        plus_one = module("plus", source).f
        assert (plus_one(1), plus_one(1.5)) == (2, 2.5)
        assert capsys.readouterr().err.count("compiling") == told


def test_nothing_need_be_writable(module, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert module("plus", "@kernel\ndef f(x): return x + 1").f(1) == 2


@pytest.mark.slow
def test_a_callee_that_python_calls_too_loads_after_its_caller(tmp_path):
    kernels = "@kernel\ndef make(n): return np.empty(n)\n@kernel\ndef count(n): return len(make(n))"
    (tmp_path / "sums.py").write_text(START + kernels)
    script = "import sums; assert sums.count(2) == len(sums.make(2)) == 2"
    for _ in range(2):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 processors")
def test_portable_code_is_used_on_any_processor_that_runs_it(tmp_path):
    (tmp_path / "sums.py").write_text(START + SUMS)

    def compiles(processor, features):
        target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
        env = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", CALL + "print(len(sums.totals.stats.cache_misses))"]
        return int(subprocess.check_output(command, env=env, cwd=tmp_path))

    modern = kernel_cache.PORTABLE["x86-64-v3"]
    assert compiles("x86-64-v3", modern)
    assert not compiles("haswell", f"{modern},+aes")
    assert compiles("nehalem", "+sse4.2,-avx2")
    assert compiles("generic", "")
    assert not compiles("core2", "+ssse3")
