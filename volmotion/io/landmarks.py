"""Landmarks, and their tracks over time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Landmarks, Track
from volmotion.io.point_files import read_foreign, write_markups
from volmotion.io.tables import new_table, read_table

COORDINATES = ("x_mm", "y_mm", "z_mm")
LANDMARK_COLUMNS = ("name", *COORDINATES)
TRACK_COLUMNS = ("time_s", *LANDMARK_COLUMNS)
TOTAL_NAMES = ("total", "sum")


def read_landmarks(
    path: str | Path, *, coordinates: str | None = None, grid: Grid | None = None
) -> Landmarks:
    """From a table of name, x_mm, y_mm and z_mm in LPS, or from another program's file.

    Three bare columns need `coordinates`: "lps", "ras", "index" from 0, or "dirlab" for indices from 1.
    Indices need the `grid` that they count.
    """
    if (landmarks := read_foreign(Path(path), coordinates, grid)) is not None:
        return landmarks
    refuse = {"time_s": "It has a time_s column, so it holds tracks. Give one position for each landmark."}
    table = read_table(path, texts=["name"], numbers=COORDINATES, refuse=refuse)
    names, points_mm = table.texts["name"], np.column_stack([table.numbers[axis] for axis in COORDINATES])
    with blame(path):
        if names[-1].casefold() in TOTAL_NAMES and np.allclose(
            points_mm[-1], points_mm[:-1].sum(axis=0), atol=0.1
        ):
            raise InputError(
                f"Line {table.lines[-1]} is the sum of the rows above, not a landmark. Delete it."
            )
        return Landmarks(tuple(names), points_mm)


def write_landmarks(landmarks: Landmarks, path: str | Path, *, overwrite: bool = False) -> None:
    """As Slicer markups if the name ends in .json, and otherwise as CSV."""
    if Path(path).suffix.lower() == ".json":
        write_markups(landmarks, Path(path), overwrite=overwrite)
        return
    with new_table(path, LANDMARK_COLUMNS, overwrite=overwrite) as table:
        for name, point in zip(landmarks.names, landmarks.points_mm.tolist(), strict=True):
            table.write_row([name, *point])


def read_tracks(path: str | Path) -> dict[str, Track]:
    """From a table with time_s, name, x_mm, y_mm and z_mm. Each name's rows must be in time order."""
    refuse = {
        "target_time_s": "It has a target_time_s column, so it holds forecasts. Give measured positions."
    }
    table = read_table(path, texts=["name"], numbers=["time_s", *COORDINATES], refuse=refuse)
    codes = {name: code for code, name in enumerate(dict.fromkeys(table.texts["name"]))}
    row_codes = np.fromiter(map(codes.__getitem__, table.texts["name"]), np.intp)
    groups = np.split(np.argsort(row_codes, kind="stable"), np.cumsum(np.bincount(row_codes))[:-1])
    tracks = {}
    for name, rows in zip(codes, groups, strict=True):
        times_s = table.numbers["time_s"][rows]
        for index in np.flatnonzero(np.diff(times_s) <= 0):
            raise InputError(
                f"{path}: Time stops or runs backwards on line {table.lines[rows[index + 1]]}: {name!r} "
                f"is at {times_s[index + 1]} s after {times_s[index]} s. Sort by time and remove repeats."
            )
        tracks[name] = Track(times_s, np.column_stack([table.numbers[axis][rows] for axis in COORDINATES]))
    return tracks


def write_tracks(tracks: Mapping[str, Track], path: str | Path, *, overwrite: bool = False) -> None:
    """One track after another."""
    with new_table(path, TRACK_COLUMNS, overwrite=overwrite) as table:
        for name, track in tracks.items():
            for time_s, point in zip(track.times_s.tolist(), track.points_mm.tolist(), strict=True):
                table.write_row([time_s, name, *point])
