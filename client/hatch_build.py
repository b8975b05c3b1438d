"""Takes the client's modules from regretless's source. An sdist already holds them."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHARED = ["client/*.py", "py.typed"]
SHARED += [f"core/{name}.py" for name in ("__init__", "errors", "json_values", "limits", "options")]


class SharedSource(BuildHookInterface):
    def initialize(self, version, build_data):
        source = Path(self.root).parent / "src" / "regretless"
        for path in (path for pattern in SHARED for path in source.glob(pattern)):
            build_data["force_include"][str(path)] = f"regretless_client/{path.relative_to(source)}"
