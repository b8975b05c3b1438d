"""The model file of a campaign, opened so that two runs cannot undo each other."""

from dataclasses import dataclass
from pathlib import Path

from regretless.core.errors import InputError
from regretless.core.files import PathLike, as_path, replacing, writable_path
from regretless.core.policy import Policy
from regretless.learners.bandit import Bandit
from regretless.loading import load


@dataclass(frozen=True)
class ModelFile:
    path: Path
    policy: Policy
    stamp: tuple[int, ...] | None  # of the file as it was read; None for a new model

    @staticmethod
    def open(path: PathLike, actions: list[str] | None) -> "ModelFile":
        """With `actions`, a file that does not exist is a new default learner."""
        path = as_path(path)
        if (stamp := _stamp(path)) is not None:
            return ModelFile(path, load(path), stamp)
        if actions is None:
            raise InputError(f"There is no model file {path}. To create one, pass --actions A,B,C.")
        return ModelFile(writable_path(path), Bandit(actions), None)

    def save(self) -> None:
        with replacing(self.path) as file:
            file.write(self.policy.to_bytes())
            if _stamp(self.path) != self.stamp:
                raise InputError(
                    f"{self.path} changed during this run, and was left so. Run again."
                )


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
