"""Tables as HTML, for notebooks. All text is escaped."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

_MAX_ROWS, _MAX_TEXT = 60, 80


def html_table(caption: str, columns: Mapping[str, Iterable[Any]]) -> str:
    rows = list(zip(*columns.values(), strict=True))
    if len(rows) > _MAX_ROWS:
        caption += f" The first {_MAX_ROWS} of {len(rows)} are shown."
    body = "".join(_row("td", row) for row in rows[:_MAX_ROWS])
    head = f"<thead>{_row('th', columns)}</thead>"
    return f"<p>{escape(caption)}</p><table>{head}<tbody>{body}</tbody></table>"


def _row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    text = f"{cell:.5g}" if isinstance(cell, float) else str(cell)
    text = ", ".join(map(str, cell)) if isinstance(cell, list) else text
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
