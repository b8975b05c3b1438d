"""HTML pages that open offline: one file, with no script and nothing fetched."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from regretless.core.files import PathLike, replacing

_TEMPLATES = Environment(
    loader=PackageLoader("regretless.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_page(template: str, path: PathLike, **values: Any) -> None:
    page = render(template, **values)
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))
