"""`regretless warm` leaves nothing to compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import regretless


@pytest.mark.slow
def test_a_service_has_each_form_of_the_forecast_before_its_first_request():
    script = """from regretless import warming
from regretless.learners.bandit import _play_rows
from regretless.models.bayes.forecast import add_side
warming.serving()
print(len(_play_rows.signatures), len(add_side.signatures))"""
    # With rare values or none, and with actions' features or none.
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"4", b"4"]


@pytest.mark.slow
def test_every_kernel_is_compiled_for_any_processor_and_the_demo_needs_no_other(tmp_path):
    def run(*arguments, **settings):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | settings
        return subprocess.check_output([sys.executable, *arguments], env=env, cwd=tmp_path)

    run("-m", "regretless", "warm")
    warmed = set(tmp_path.glob("regretless/*"))
    assert run(__file__, NUMBA_CPU_NAME="generic").split() == []
    run("-m", "regretless", "demo")
    assert set(tmp_path.glob("regretless/*")) == warmed


def never_run():
    """The kernels that warming neither calls nor reaches through another."""
    import importlib

    from regretless import warming
    from regretless.core.kernel_compiler import Kernel

    def kernels_in(names, space):
        return [space[name] for name in names if isinstance(space.get(name), Kernel)]

    warming.everything()
    root, kernels = Path(regretless.__file__).parent, set()
    for path in root.rglob("*.py"):
        if "core.kernel import" in path.read_text():
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            space = vars(importlib.import_module(name))
            kernels.update(kernels_in(space, space))
    reached = [each for each in kernels if each.signatures]
    for each in reached:
        reached += kernels_in(each.py_func.__code__.co_names, each.py_func.__globals__)
    return kernels - {*reached}


if __name__ == "__main__":
    print(*(f"{each.__module__}.{each.__name__}" for each in never_run()))
