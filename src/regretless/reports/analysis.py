"""What `analyze` writes: the policy, its rule in words and in SQL, and a page."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from regretless.analysis import explanation
from regretless.analysis.result import Analysis
from regretless.analysis.verdict import INCONCLUSIVE, SINGLE_ACTION
from regretless.core.errors import InputError
from regretless.core.files import PathLike, as_path, replacing, writable_path
from regretless.reports import analysis_charts, handover
from regretless.reports.analysis_tables import tables_of
from regretless.reports.interval_bars import interval_bars
from regretless.reports.pages import render, write_page

FILES = {
    "policy_file": "policy.rgl",
    "report": "report.html",
    "rule_file": "rule.txt",
    "sql_file": "rule.sql",
    "rule_policy_file": "rule.rgl",
}
_LEARNER = "learner.rgl"
_NOT_EXACT = (
    "No short rule can state the policy in policy.rgl. This is the best short rule instead, and is "
    "saved as rule.rgl."
)
_ROWS_SHOWN = 12


def output_paths(folder: PathLike, with_learner: bool) -> dict[str, Path]:
    """Refuses a place that cannot take the files, before any long work."""
    folder = as_path(folder)
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is a file, not a folder.")
    paths = {key: folder / name for key, name in FILES.items()}
    if with_learner:
        handover.refuse_replacing_a_campaign(paths.setdefault("learner_file", folder / _LEARNER))
    for path in paths.values() if folder.exists() else ():
        writable_path(path)
    return paths


def write_analysis(
    analysis: Analysis, folder: PathLike, title: str = "the log", dialect: str | None = None
) -> dict[str, str]:
    """Write the files into `folder`, which is made if need be, and return their paths."""
    # A learner explores, and would not know who may get what.
    paths = output_paths(folder, learns := bool(analysis.outcomes) and not analysis.eligibility)
    models = {
        "rule_policy_file": handover.with_caps(analysis.rule_policy, analysis),
        "policy_file": handover.with_caps(analysis.policy, analysis),
        **({"learner_file": handover.learner_for(analysis)} if learns else {}),
    }
    as_path(folder).mkdir(parents=True, exist_ok=True)
    write_analysis_page(analysis, paths["report"], title, dialect)
    caveat = [f"/* {_NOT_EXACT} */"] * (analysis.rule_policy is not analysis.policy)
    texts = {
        "rule_file": [str(analysis), "", *rule_lines(analysis)],
        "sql_file": [*caveat, analysis.rule.to_sql(dialect)],
    }
    for key, lines in texts.items():
        with replacing(paths[key]) as file:
            file.write("\n".join([*lines, ""]).encode("utf-8", "replace"))
    for key, model in models.items():
        model.save(paths[key])
    return {key: str(path) for key, path in paths.items()}


def rule_lines(analysis: Analysis) -> list[str]:
    return [*_advice(analysis), *analysis.rule.words]


def _advice(analysis: Analysis) -> list[str]:
    """What to know before following the rule."""
    lines = []
    if analysis.verdict == INCONCLUSIVE:
        lines.append("Keep the test running. If you must choose today, this is the best guess.")
    elif analysis.verdict == SINGLE_ACTION != analysis.policy_kind:
        lines.append("The policy is the best guess, though its gain from the context is not shown.")
    if analysis.rule_policy is not analysis.policy:
        gain = explanation.stated(analysis, analysis.rule_gain)
        lines += [
            f"Apply policy.rgl with regretless decide. It gives {explanation.shares(analysis)}.",
            f"{_NOT_EXACT} Against {explanation.reference(analysis)}, this rule gives {gain}.",
        ]
    return lines


def write_analysis_page(
    analysis: Analysis, path: PathLike, title: str, dialect: str | None = None
) -> None:
    write_page("analysis.html", path, **_page(analysis, title, dialect))


def notebook_view(analysis: Analysis) -> str:
    """The page in a frame, so that its styles and the notebook's stay apart."""
    page = render("analysis.html", **_page(analysis, "the log", None))
    frame = Markup('<iframe sandbox title="Analysis" style="{}" srcdoc="{}"></iframe>')
    return str(frame.format("width: 100%; height: 46rem; border: 0", page))


def _page(analysis: Analysis, title: str, dialect: str | None) -> dict[str, Any]:
    tables = [(t, t.drawn and interval_bars(t.drawn, t.mark)) for t in tables_of(analysis)]
    return {
        "title": title,
        "analysis": analysis,
        "words": explanation,
        "sql": analysis.rule.to_sql(dialect),
        "advice": _advice(analysis),
        "tables": tables,
        "most": _ROWS_SHOWN,
        "charts": analysis_charts,
    }
