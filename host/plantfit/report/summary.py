"""What the page says of one subject, in words and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plantfit.device.board import EXPLANATIONS
from plantfit.identify.diagnosis import POOR_FIT
from plantfit.records.record import Finding, Record

type Level = Literal["good", "check", "bad"]
LEVEL_WORDS: dict[Level, str] = {"good": "Good", "check": "Check", "bad": "Problem"}
DESCRIBES = {"good": "describes", "check": "only roughly describes", "bad": "does not describe"}
_GOOD_FIT = 80.0


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: bool = False  # Its cells are words, to be read from the left.


@dataclass(frozen=True)
class Summary:
    """`verdict` and `next_step` are sentences. `listing` is text whose spacing matters."""

    level: Level
    verdict: str
    findings: Sequence[Finding] = ()
    tables: Sequence[Table] = ()
    listing: str = ""
    next_step: str = ""


def worst(levels: Sequence[Level]) -> Level:
    return max(levels, key=list(LEVEL_WORDS).index)


def fit_level(percent: float) -> Level:
    return "good" if percent >= _GOOD_FIT else "check" if percent >= POOR_FIT else "bad"


def stream_findings(record: Record) -> list[Finding]:
    """What the board said of a recording or a run."""
    fault, lost, findings = record.info.get("fault"), record.info.get("samples_lost"), []
    if fault:
        message = f"The board stopped with the fault '{fault}'."
        findings.append(Finding("fault", message, EXPLANATIONS.get(fault, "")))
    if lost:
        advice = "They show as gaps. Use a longer period, or lighten the host's load."
        findings.append(Finding("lost", f"Samples lost on the way to the host: {lost}.", advice))
    return findings
