"""Summaries as HTML. All text is escaped here, so a user's names stay text."""

import json
import re
from collections.abc import Iterable
from html import escape

from plantfit.report.summary import LEVEL_WORDS, Summary, Table

_NARROW, _WIDEST = 4, 8  # Columns


def element(name: str, content: str | Iterable[str], **attributes: str) -> str:
    """`content` is markup. An attribute's name may end in an underscore, as `class_` must."""
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return f"<{name}{given}>{content if isinstance(content, str) else ''.join(content)}</{name}>"


def text(name: str, content: str, **attributes: str) -> str:
    return element(name, escape(content), **attributes)


def verdict(summary: Summary, heading: str) -> str:
    """`heading` is markup."""
    findings = [
        element("li", [_prose(finding.message), " ", element("strong", _prose(finding.advice))])
        for finding in summary.findings
    ]
    parts = [
        element("h3", [text("span", LEVEL_WORDS[summary.level], class_="level"), " ", heading]),
        element("p", _prose(summary.verdict)),
        element("ul", findings) if findings else "",
        element("p", _prose(summary.next_step), class_="next"),
    ]
    return element("div", parts, class_=f"verdict {summary.level}")


def details(summary: Summary) -> str:
    tables = [_table(table) for table in summary.tables if table.rows]
    listing = text("pre", summary.listing) if summary.listing else ""
    return element("div", tables, class_="tables") + listing


def _table(table: Table) -> str:
    head = element("tr", (text("th", heading) for heading in table.headings))
    rows = (element("tr", (text("td", cell) for cell in row)) for row in table.rows)
    # On a phone each row of a wide table is a block, whose cells take their headings from here.
    named = (
        f"--h{i}: {json.dumps(heading, ensure_ascii=False)}"
        for i, heading in enumerate(table.headings, 1)
    )
    wide = _NARROW < len(table.headings) <= _WIDEST or table.prose
    kind = "table" + " prose" * table.prose + " stacked" * wide
    parts = text("caption", table.title), head * bool(table.headings), *rows
    return element("div", element("table", parts), class_=kind, style="; ".join(named) * wide)


def _prose(words: str) -> str:
    """Advice names a command between backticks."""
    return re.sub(r"`(plantfit [^`]*)`", r"<code>\1</code>", escape(words))
