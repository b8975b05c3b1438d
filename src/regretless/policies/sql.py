"""A short rule as an SQL CASE expression, written by SQLGlot for the dialect named.

SQL that runs and picks other actions than the policy is worse than none. So a rule that a dialect
cannot state is refused, and standard SQL is made to fail on engines that would misread it.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

from sqlglot import Dialect, exp, parse_one

from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.policies import sql_dialects as kinds
from regretless.policies.conditions import Condition, Leaf
from regretless.policies.sql_dialects import DIALECTS, STANDARD, dialect_named

# Unquoted, some engines take these for functions or for constants.
_NOT_COLUMNS = r"(current|session|system)_.*|user|sysdate|localtime(stamp)?|level|row(num|id)|oid"
_SQLITE_ONLY = {"nothing", "raise", "transaction"}  # reserved words that SQLGlot does not list
_WORD = re.compile("[a-z][a-z0-9_]*")
# A syntax error wherever double quotes hold text, or a backslash escapes a quote.
_ONLY_STANDARD = """(SELECT "standard"."sql" FROM (SELECT '\\' AS "sql") "standard") IS NULL"""
_FIRST_CHOICE = "/* This is each row's first choice, which may not be on offer to it. */"


def case_expression(leaves: Sequence[Leaf], dialect: str | None = None) -> str:
    """If the dialect cannot state the rule, only a comment that says why, which cannot run."""
    dialect = dialect_named(dialect)
    try:
        if any(leaf.chances for leaf in leaves):
            raise InputError("It picks rows at random.")
        whens: list[tuple[Any, Any]] = [
            (exp.and_(*(_holds(each, dialect) for each in leaf.conditions)), _text(leaf.action))
            for leaf in leaves[:-1]
        ]
        otherwise = _text(leaves[-1].action)
    except InputError as error:
        reason = re.sub(r"\*/|/\*", "**", str(error))
        return f"/* There is no SQL for this rule. {reason} Apply it with regretless decide. */"
    whens = whens or [(exp.Literal.number(1).eq(1), otherwise)]
    if dialect == STANDARD and _may_be_misread([otherwise, *(e for w in whens for e in w)]):
        whens.insert(0, (parse_one(_ONLY_STANDARD), exp.null()))
    if dialect == "snowflake":
        _quote_all_or_none([name for test, _ in whens for name in test.find_all(exp.Identifier)])
    own = None if dialect == STANDARD else dialect
    lines = [f"  WHEN {test.sql(own)} THEN {action.sql(own)}" for test, action in whens]
    caveat = [_FIRST_CHOICE] * any(leaf.otherwise for leaf in leaves)
    return "\n".join([*caveat, "CASE", *lines, f"  ELSE {otherwise.sql(own)}", "END"])


def _holds(condition: Condition, dialect: str) -> Any:
    column, source = _column(condition, dialect), condition.source
    assert source is not None
    if source.tag is not None:
        contains = exp.ArrayContains(this=column, expression=_text(source.tag), ensure_variant=True)
        has = exp.Coalesce(this=contains, expressions=[exp.false()])
        return has if condition.ranges else ~has

    if dialect == "sqlite" and isinstance(source.example, date | time):  # it holds them as text
        column = exp.Anonymous(this="JULIANDAY", expressions=[column])
    # Most engines put NaN above every number, where the policy takes it for missing.
    may_be_nan = isinstance(source.example, float) and dialect not in ("sqlite", "mysql")
    absent = column.is_(exp.null())
    if may_be_nan:
        absent = exp.or_(absent, ~column.between(_number(-MAX_MAGNITUDE), _number(MAX_MAGNITUDE)))
    parts = []
    if condition.values:
        is_text = isinstance(condition.values[0], str)
        exact = exp.cast(column, "binary") if is_text and dialect == "mysql" else column
        among = exact.isin(*(_text(v) if is_text else exp.convert(v) for v in condition.values))
        parts.append(~among if condition.negated else among)
    elif condition.negated:
        parts.append(~absent)
    for low, high in condition.ranges:
        high = MAX_MAGNITUDE if high is None and may_be_nan else high
        ends = [] if low is None else [_compared(column, exp.GTE, low, dialect)]
        ends += [] if high is None else [_compared(column, exp.LT, high, dialect)]
        parts.append(exp.and_(*ends) if ends else ~absent)
    parts += [absent] * condition.missing
    return exp.or_(*parts) if parts else exp.false()


def _column(condition: Condition, dialect: str) -> Any:
    """Refuses a kind of column that the dialect has no sure way to test."""
    source, name = condition.source, shown(condition.column)
    if source is None:
        raise InputError(f"It tests {name}, which is not a column of one type.")
    example = source.example
    needs = {
        kinds.NESTED: len(source.path) > 1,
        kinds.TAG: source.tag is not None,
        kinds.ZONED: isinstance(example, datetime) and example.tzinfo is not None,
        kinds.TIME: isinstance(example, time),
        kinds.DURATION: isinstance(example, timedelta),
    }
    needed = [kind for kind, is_needed in needs.items() if is_needed]
    if not DIALECTS[dialect].issuperset(needed):
        able = listed(other for other, own in DIALECTS.items() if own.issuperset(needed))
        raise InputError(
            f"It tests {name}, {' and '.join(needed)}, which needs one of the dialects {able}."
        )
    first, *fields = (exp.to_identifier(part, not _is_plain(part)) for part in source.path)
    if dialect == "sqlite":  # it takes an unknown name in double quotes for text
        return exp.Column(this=exp.var(first.sql("mysql") if first.quoted else first.name))
    return exp.Dot.build([exp.Column(this=first), *fields]) if fields else exp.Column(this=first)


def _compared(column: Any, sign: type[exp.GTE | exp.LT], value: Any, dialect: str) -> Any:
    def against(literal: Any) -> Any:
        return sign(this=column.copy(), expression=literal)

    if isinstance(value, timedelta):
        seconds = _text(f"{value.total_seconds():f}".rstrip("0").rstrip("."))
        return against(exp.Interval(this=seconds, unit=exp.var("SECOND")))
    if not isinstance(value, date | time):
        return against(_number(value))
    text, zoned = _text(str(value)), getattr(value, "tzinfo", None) is not None
    if dialect == "sqlite":
        return against(exp.Anonymous(this="JULIANDAY", expressions=[text]))
    if dialect == "duckdb" and isinstance(value, time):  # text fits both TIME and TIME_NS
        return against(text)
    if dialect != STANDARD:
        kind = {datetime: "timestamptz" if zoned else "timestamp", date: "date", time: "time"}
        return against(exp.cast(text, kind[type(value)]))
    if zoned:  # SQLite would run a CAST, to a number
        return against(exp.var(f"TIMESTAMP WITH TIME ZONE {text.sql()}"))
    if not isinstance(value, datetime) or value.time() == time():
        return against(_text(str(value).removesuffix(" 00:00:00")))
    # As text, that day's times with a T sort after all those with a space.
    early = exp.and_(column >= f"{value.date()}T00:00:00", column < value.isoformat())
    return exp.and_(against(text), ~early) if sign is exp.GTE else exp.or_(against(text), early)


def _number(value: float) -> exp.Literal:
    text = repr(value).removesuffix(".0")
    # With an exponent it is a float to every engine. A long decimal may be rounded otherwise.
    return exp.Literal(this=text + "e0" * (len(text) > 15 and "e" not in text), is_string=False)


def _text(text: str) -> exp.Literal:
    if "\0" in text:
        raise InputError(f"It has the text {shown(text)}, with a character that SQL cannot hold.")
    return exp.Literal.string(text)


def _may_be_misread(parts: Sequence[Any]) -> bool:
    """Engines differ on quoted names, on escapes in text, and on whether its case matters."""
    nodes = [node for part in parts for node in part.walk()]
    texts = {node.name for node in nodes if isinstance(node, exp.Literal) and node.is_string}
    return (
        any(isinstance(node, exp.Identifier) and node.quoted for node in nodes)
        or any("'" in text or "\\" in text for text in texts)
        or len({text.casefold() for text in texts}) < len(texts)
    )


def _quote_all_or_none(names: list[Any]) -> None:
    """Snowflake reads a bare name in capitals, and a table has all names so or all as written."""
    if any(name.quoted for name in names):
        folded = all(_WORD.fullmatch(name.name) for name in names)
        for name in names:
            name.set("this", name.name.upper() if folded else name.name)
            name.set("quoted", True)


def _is_plain(name: str) -> bool:
    is_word = _WORD.fullmatch(name) and not re.fullmatch(_NOT_COLUMNS, name)
    return bool(is_word) and name not in _keywords()


@cache
def _keywords() -> set[str]:
    dialects = [Dialect.get_or_raise(name) for name in DIALECTS if name != STANDARD]
    lists = [d.tokenizer_class.KEYWORDS for d in dialects]
    reserved = [d.generator_class.RESERVED_KEYWORDS for d in dialects]
    return {word.lower() for words in (*lists, *reserved, _SQLITE_ONLY) for word in words}
