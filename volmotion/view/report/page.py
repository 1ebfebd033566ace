"""The page: it holds its pictures, runs no script and loads nothing."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1f2328;
  max-width: 60em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.7em; margin-bottom: .2em }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #d0d7de }
table { border-collapse: collapse; margin: .8em 0; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #e5e9ee; overflow-wrap: anywhere }
th:first-child, td:first-child { text-align: left; padding-left: 0 } th { font-weight: 600 }
figure { margin: 1em 0 } img { width: 100% } figcaption { color: #57606a; font-size: .92em }
.warning { border-left: 4px solid #D55E00; background: #fdf0e6; padding: .4em .8em }
@page { margin: 16mm }
@media print { body { margin: 0; font-size: 10pt }
  figure, tr { break-inside: avoid } h2 { break-after: avoid } }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
DPI = 130
# Users' names are drawn as they are, never as mathematics.
FIGURE_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
WIDTH_INCHES = 9.0


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


class Page:
    """Every text that is given to it is escaped."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), [f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def warning(self, text: str) -> None:
        self._parts.append(f'<p class="warning">{escape(text)}</p>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
        body = "".join(f"<tr>{''.join(f'<td>{_cell(cell)}</td>' for cell in row)}</tr>" for row in rows)
        self._parts.append(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")

    def figure(self, figure: Figure, caption: str) -> None:
        figure.savefig(picture := BytesIO(), format="png", dpi=DPI, metadata={"Software": None})
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        text = escape(caption)
        self._parts.append(
            f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'
        )

    def html(self) -> str:
        head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        body = "\n".join(self._parts)
        head += f"<title>{self._title}</title><style>{STYLE}</style>"
        return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n'


def _cell(value: object) -> str:
    if value is None:
        return "&ndash;"
    return f"{value:.2f}" if isinstance(value, float) else escape(str(value))
