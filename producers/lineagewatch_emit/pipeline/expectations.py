"""Checks the table `frame` against a suite in Great Expectations' spelling. A result holds counts, never values."""

import math
from abc import abstractmethod
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from duckdb import DuckDBPyConnection
from pydantic import Field, model_validator

from lineagewatch_emit.events import AssertionResult
from lineagewatch_emit.pipeline.files import DescriptorPart, PipelineError, read_document, shaped
from lineagewatch_emit.pipeline.sql import first_row
from lineagewatch_emit.stores.base import quoted

_Value = bool | int | float | str | datetime | date


class _Check(DescriptorPart):
    @abstractmethod
    def measure(self, db: DuckDBPyConnection) -> tuple[bool, str]:
        """Return whether the frame passes, and what was found."""


class _RowCount(_Check):
    min_value: int = 0
    max_value: int | None = None

    def measure(self, db: DuckDBPyConnection) -> tuple[bool, str]:
        (rows,) = first_row(db, "SELECT count(*) FROM frame")
        return self.min_value <= rows and (self.max_value is None or rows <= self.max_value), f"{rows} rows"


class _EachRow(_Check):
    mostly: float = Field(1, ge=0, le=1)

    @abstractmethod
    def verdicts(self) -> tuple[str, list[Any]]:
        """Return an expression with its parameters: true for a good row, and NULL for one that does not count."""

    def measure(self, db: DuckDBPyConnection) -> tuple[bool, str]:
        expression, parameters = self.verdicts()
        query = f"SELECT count(*) FILTER (good), count(good) FROM (SELECT {expression} AS good FROM frame)"
        good, counted = first_row(db, query, parameters)
        return not counted or good / counted >= self.mostly, f"{counted - good} of {counted} rows unexpected"


class _NotNull(_EachRow):
    column: str

    def verdicts(self) -> tuple[str, list[Any]]:
        return f"{quoted(self.column)} IS NOT NULL", []


class _Unique(_EachRow):
    column: str

    def verdicts(self) -> tuple[str, list[Any]]:
        return _alone([self.column]), []


class _UniqueTogether(_EachRow):
    column_list: list[str] = Field(min_length=1)

    def verdicts(self) -> tuple[str, list[Any]]:
        return _alone(self.column_list), []


def _alone(columns: list[str]) -> str:
    filled = " OR ".join(f"{quoted(column)} IS NOT NULL" for column in columns)
    return f"CASE WHEN {filled} THEN count(*) OVER (PARTITION BY {', '.join(map(quoted, columns))}) = 1 END"


class _Matches(_EachRow):
    column: str
    regex: str

    def verdicts(self) -> tuple[str, list[Any]]:
        return f"regexp_matches({quoted(self.column)}::VARCHAR, ?)", [self.regex]


class _InSet(_EachRow):
    column: str
    value_set: list[_Value] = Field(min_length=1)

    def verdicts(self) -> tuple[str, list[Any]]:
        return f"{quoted(self.column)} IN ({', '.join('?' for _ in self.value_set)})", self.value_set


class _Between(_EachRow):
    column: str
    min_value: _Value | None = None
    max_value: _Value | None = None
    strict_min: bool = False
    strict_max: bool = False

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min_value is None and self.max_value is None:
            raise ValueError("give min_value or max_value")
        return self

    def verdicts(self) -> tuple[str, list[Any]]:
        bounds = {">" if self.strict_min else ">=": self.min_value, "<" if self.strict_max else "<=": self.max_value}
        given = {operator: bound for operator, bound in bounds.items() if bound is not None}
        return " AND ".join(f"{quoted(self.column)} {operator} ?" for operator in given), list(given.values())


class _Histogram(DescriptorPart):
    bins: list[float] = Field(min_length=2)
    weights: list[float]

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        if len(self.bins) != len(self.weights) + 1 or not all(low < high for low, high in pairwise(self.bins)):
            raise ValueError("bins must rise, and be one more than the weights")
        if min(self.weights) < 0 or not math.isclose(sum(self.weights), 1, abs_tol=1e-4):
            raise ValueError("the weights must add up to 1, and none may be negative")
        return self


class _Divergence(_Check):
    column: str
    partition_object: _Histogram
    threshold: float = Field(ge=0)

    def measure(self, db: DuckDBPyConnection) -> tuple[bool, str]:
        column, baseline = quoted(self.column), self.partition_object
        # A value's bin is the number of inner edges that it has reached, so the last bin includes its upper edge.
        reached = " + ".join(["0", *(f"({column} >= ?)::INT" for _ in baseline.bins[1:-1])])
        counts = db.execute(
            f"SELECT CASE WHEN {column} BETWEEN ? AND ? THEN {reached} END, count(*) FROM frame "
            f"WHERE {column} IS NOT NULL GROUP BY 1",
            [baseline.bins[0], baseline.bins[-1], *baseline.bins[1:-1]],
        ).fetchall()
        if not counts:
            return False, "no values"
        total, divergence = sum(count for _, count in counts), 0.0
        for position, count in counts:
            expected = 0 if position is None else baseline.weights[position]
            divergence += count / total * math.log(count / total / expected) if expected else math.inf
        return divergence <= self.threshold, f"divergence {divergence:.4g}"


_CHECKS: dict[str, type[_Check]] = {
    "expect_column_kl_divergence_to_be_less_than": _Divergence,
    "expect_column_values_to_be_between": _Between,
    "expect_column_values_to_be_in_set": _InSet,
    "expect_column_values_to_be_unique": _Unique,
    "expect_column_values_to_match_regex": _Matches,
    "expect_column_values_to_not_be_null": _NotNull,
    "expect_compound_columns_to_be_unique": _UniqueTogether,
    "expect_table_row_count_to_be_between": _RowCount,
}


class Expectation(NamedTuple):
    type: str
    check: _Check

    def evaluate(self, db: DuckDBPyConnection) -> AssertionResult:
        success, found = self.check.measure(db)
        return AssertionResult(self.type, getattr(self.check, "column", None), success, found)


class _Entry(DescriptorPart):
    type: str
    kwargs: dict[str, Any] = Field(default_factory=dict)


class _Suite(DescriptorPart):
    suite_name: str = ""
    expectations: list[_Entry]


def read_suite(file: Path, baselines: Path) -> list[Expectation]:
    """Read a suite. A `partition_object` that is a name stands for that JSON file among the baselines."""
    expectations = []
    for number, entry in enumerate(read_document(file, _Suite).expectations, 1):
        place, arguments = f"{file}, expectation {number}", dict(entry.kwargs)
        if entry.type not in _CHECKS:
            raise PipelineError(f"{place}: {entry.type} is not one of {', '.join(_CHECKS)}")
        if isinstance(name := arguments.get("partition_object"), str):
            arguments["partition_object"] = read_document(baselines / f"{name}.json", _Histogram)
        expectations.append(Expectation(entry.type, shaped(arguments, _CHECKS[entry.type], place)))
    return expectations
