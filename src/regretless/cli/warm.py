"""`regretless warm`."""

import os
import subprocess
import sys

import typer


def warm() -> None:
    """Compile every kernel now, in forms that run on other processors of this family too."""
    from regretless.core.kernel_cache import portable_targets, writable_folder

    folder, command = writable_folder(), [sys.executable, "-P", "-m", "regretless.warming"]
    print("Compiling. This takes a minute or two.", flush=True)
    # Numba settles on a processor as it is imported, so each kind needs a process.
    settings = ({"NUMBA_CPU_NAME": n, "NUMBA_CPU_FEATURES": f} for n, f in portable_targets())
    children = [subprocess.Popen(command, env=os.environ | each) for each in settings]
    try:
        if any(child.wait() for child in children):
            raise typer.Exit(1)
    finally:
        for child in children:
            child.terminate()
    print(f"The kernels are in {folder}.")
