"""What the page says of one subject, in words and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from plantfit.records.record import Finding

Level: TypeAlias = Literal["good", "check", "bad"]


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Summary:
    """`verdict` is a sentence or two. `listing` is text whose spacing matters."""

    level: Level
    verdict: str
    findings: Sequence[Finding] = ()
    tables: Sequence[Table] = ()
    listing: str = ""
