"""Options that several verbs share, and options that take a list."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON, and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Engine = Annotated[str, typer.Option(metavar="NAME", help="The registration engine: native, ants or demons.")]
Mask = Annotated[
    Path | None,
    typer.Option("--mask", metavar="MASK", help="Match only this organ of FIXED or the reference."),
]
Forecaster = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="transformer, ridge, none, a rival, WEIGHTS.safetensors or FILE.py:Class."
    ),
]
Points = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Points on the reference, such as a CSV of name,x_mm,y_mm,z_mm."),
]
Coordinates = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of three bare columns of points: lps, ras, index or dirlab."),
]
Series = Annotated[
    list[str] | None, typer.Option(metavar="NUMBER...", help="Which series of a DICOM export to read.")
]
PhaseKey = Annotated[
    str | None,
    typer.Option(metavar="KEYWORD", help="The DICOM attribute that parts the phases of one series."),
]
CineRate = Annotated[
    float | None,
    typer.Option(metavar="HZ", help="Frames a second, of all planes together. Replaces the cine's times."),
]
Truth = Annotated[
    Path | None, typer.Option(metavar="CSV", help="True positions: time_s,name,x_mm,y_mm,z_mm.")
]
GateTarget = Annotated[str | None, typer.Option(metavar="NAME", help="The structure or point to gate on.")]
Margin = Annotated[
    float | None,
    typer.Option(metavar="MM", help="How far it may be from its place on the reference.  [default: 5]"),
]
Boundary = Annotated[str | None, typer.Option(metavar="NAME", help="A structure that it must stay within.")]
Untrusted = Annotated[
    bool, typer.Option("--include-untrusted", help='Also take steps whose status is not "ok".')
]
Seed = Annotated[int, typer.Option(metavar="N", help="Fixes the anatomy, the breathing and the noise.")]


class ListOptions(TyperCommand):
    """An option that may be repeated also takes every word up to the next option, as from a shell glob."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for param in self.params if param.multiple for name in param.opts}
        spelled_out: list[str] = []
        current = None
        for position, word in enumerate(args):
            if word == "--":
                spelled_out += args[position:]
                break
            if word.startswith("-") and not word[1:2].isdigit():
                name = word.partition("=")[0]
                current = name if name in lists else None
            elif current and spelled_out[-1] != current:
                spelled_out.append(current)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)
