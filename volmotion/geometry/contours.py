"""Between masks and the closed, planar contours that planning systems keep."""

from collections.abc import Iterator, Sequence

import numpy as np

from volmotion.arrays import BoolArray, FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry.grid import Grid

SAME_PLANE_MM, FLAT_MM = 0.05, 0.25
# Planes farther apart than this are separate parts of a structure, not neighbouring slices.
THICKEST_SLICE_MM = 10.5


def fill_contours(contours: Sequence[Points], grid: Grid) -> BoolArray:
    """The voxels whose centre is inside an odd number of the nearest plane's contours, at any angle."""
    mask = np.zeros(grid.shape, bool)
    contours = [contour for contour in contours if len(contour) >= 3]
    areas = np.array([np.cross(c - c[0], np.roll(c - c[0], -1, axis=0)).sum(axis=0) for c in contours])
    if not areas.any():
        return mask
    normal = max(areas, key=np.linalg.norm)
    normal = normal / np.linalg.norm(normal)
    # How much a step along each index axis gains in height.
    rise = normal @ grid.affine[:3, :3]
    across = int(np.abs(normal @ grid.direction).argmax())
    normal, rise = normal * np.sign(rise[across]), rise * np.sign(rise[across])
    along = [axis for axis in range(3) if axis != across]
    slices, lean = np.moveaxis(mask, 2 - across, 0), grid.inverse_affine[:3, :3] @ normal
    for low, high, polygons in _planes(contours, normal, grid, rise[across]):
        indices = [grid.to_index(polygon) for polygon in polygons]
        depths = np.concatenate(indices)[:, across]
        reach = (high - low) * abs(lean[across])
        for k in range(max(int(depths.min() - reach), 0), min(int(depths.max() + reach) + 1, len(slices))):
            # The contours' shadow on this slice, cast along their normal.
            shadows = [(p + np.outer((k - p[:, across]) / lean[across], lean))[:, along] for p in indices]
            corners = np.concatenate(shadows)
            start = np.clip(np.ceil(corners.min(axis=0)), 0, grid.size[along]).astype(int)
            stop = np.clip(np.floor(corners.max(axis=0)) + 1, start, grid.size[along]).astype(int)
            rows, columns = np.ogrid[start[1] : stop[1], start[0] : stop[0]]
            heights = k * rise[across] + columns * rise[along[0]] + rows * rise[along[1]]
            if (near := (low <= heights) & (heights < high)).any():
                inside = _fill_polygons([shadow - start for shadow in shadows], near.shape)
                slices[k, start[1] : stop[1], start[0] : stop[0]] |= inside & near
    return mask


def _planes(
    contours: Sequence[Points], normal: FloatArray, grid: Grid, slice_mm: float
) -> Iterator[tuple[float, float, list[Points]]]:
    """The heights above the grid's origin between which each plane counts, and its contours."""
    heights = [(contour - grid.origin_mm) @ normal for contour in contours]
    if max(map(np.ptp, heights)) > 2 * FLAT_MM:
        raise InputError("Its contours do not lie in parallel planes. Draw it on one series.")
    levels = np.array([height.mean() for height in heights])
    order = np.argsort(levels)
    groups = np.split(order, np.flatnonzero(np.diff(levels[order]) > SAME_PLANE_MM) + 1)
    centres = np.array([levels[group].mean() for group in groups])
    gaps = np.diff(centres)
    usual = gaps[gaps < min(THICKEST_SLICE_MM, 1.6 * gaps.min(initial=np.inf))]
    # Only a gap that recurs is the spacing of the series that was drawn on.
    recurs = (np.diff(np.sort(usual)) < FLAT_MM).any()
    half_mm = (np.median(usual) if recurs else min([slice_mm, *usual])) / 2
    # Neighbours meet halfway, even if their positions were rounded.
    reaches = np.r_[half_mm, np.where(gaps < 3.2 * half_mm, gaps / 2, half_mm), half_mm]
    for n, group in enumerate(groups):
        yield centres[n] - reaches[n] - 1e-4, centres[n] + reaches[n + 1] - 1e-4, [contours[i] for i in group]


def _fill_polygons(polygons: Sequence[FloatArray], shape: tuple[int, ...]) -> BoolArray:
    """Each edge flips all the pixels to the right of where it crosses a row."""
    a, b = np.concatenate(polygons), np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    a, b = np.where(a[:, 1:] < b[:, 1:], a, b), np.where(a[:, 1:] < b[:, 1:], b, a)
    first, last = (np.clip(np.ceil(end[:, 1]), 0, shape[0]).astype(int) for end in (a, b))
    edges = np.repeat(np.arange(len(a)), last - first)
    rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    a, b = a[edges], b[edges]
    crossings = a[:, 0] + (rows - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
    flips = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(flips, (rows, np.clip(np.ceil(crossings), 0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(flips, axis=1)[:, :-1]


def trace_contours(mask: BoolArray, grid: Grid) -> Iterator[tuple[int, Points]]:
    """Each island of each slice, along its voxels' edges. A hole is joined to it by a slit of no width."""
    from contourpy import contour_generator

    for k in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
        generator = contour_generator(z=np.pad(mask[k], 1).astype(float), fill_type="OuterOffset")
        for points, offsets in zip(*generator.filled(0.5, 2), strict=True):
            outline, *holes = (_voxel_corners(ring) for ring in np.split(points, offsets[1:-1]))
            for hole in holes:
                n = int(np.abs(outline - hole[0]).sum(axis=1).argmin())
                outline = np.concatenate([outline[: n + 1], hole, hole[:1], outline[n:]])
            yield k, grid.to_world(np.column_stack([outline - 1, np.full(len(outline), k)]))


def _voxel_corners(ring: FloatArray) -> FloatArray:
    """Marching squares cuts off each corner, which lies in the middle of the cell that it crosses."""
    corners = np.floor((ring[:-1] + ring[1:]) / 2) + 0.5
    turning = (np.roll(corners, 1, axis=0) + np.roll(corners, -1, axis=0) != 2 * corners).any(axis=1)
    return corners[turning]
