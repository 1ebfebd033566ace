"""Pictures of the body at rest. The wall and the organs get one each, so that neither smears the other."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from volmotion.phantom import tissues
from volmotion.phantom.organs import DIAPHRAGM_THICKNESS_MM, Organs
from volmotion.phantom.shapes import Coordinates, Field, length
from volmotion.phantom.tissues import Tissue
from volmotion.phantom.torso import Torso
from volmotion.phantom.vessels import Segment

VOXEL_MM = 2.0
# As x, y, z. Beyond its ends the body goes on unchanged.
LOW_MM, HIGH_MM = (-194.0, -140.0, -230.0), (194.0, 150.0, 190.0)
# Edges are a little wider than a voxel, so that their place does not snap to the atlas grid.
EDGE_MM = 3.0
FINE_TEXTURE_MM, COARSE_TEXTURE_MM = 2.0, 6.0
# Textures are tiled. The two sizes, in voxels, share no factor, so their sum does not repeat.
FINE_TILE, COARSE_TILE = 67, 83

Box = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Atlas:
    """Two (z, y, x) float32 pictures, with their first voxel at LOW_MM."""

    wall: np.ndarray
    organs: np.ndarray


def coverage(distance_mm: Field) -> Field:
    """The share of a voxel that a shape fills."""
    return np.clip(0.5 - distance_mm * (1 / EDGE_MM), 0, 1)


def _texture(rng: np.random.Generator, shape: tuple[int, ...], size_mm: float, tile: int) -> Field:
    noise = gaussian_filter(rng.standard_normal((tile,) * 3, np.float32), size_mm / VOXEL_MM, mode="wrap")
    return np.pad(noise / noise.std(), [(0, n - tile) for n in shape], mode="wrap")


class _Canvas:
    def __init__(self, contrast: str, rng: np.random.Generator) -> None:
        self.contrast = contrast
        ends = zip(LOW_MM, HIGH_MM, strict=True)
        self.axes = [np.arange(low, high + 1, VOXEL_MM, dtype=np.float32) for low, high in ends]
        self.picture = np.zeros([len(axis) for axis in self.axes[::-1]], np.float32)
        self.fine = _texture(rng, self.picture.shape, FINE_TEXTURE_MM, FINE_TILE)
        self.coarse = _texture(rng, self.picture.shape, COARSE_TEXTURE_MM, COARSE_TILE)

    def region(self, low_mm: ArrayLike, high_mm: ArrayLike) -> tuple[Box, Coordinates]:
        first, last = np.maximum((np.array([low_mm, high_mm]) - LOW_MM) // VOXEL_MM, 0).astype(int)
        x, y, z = (slice(start, stop + 2) for start, stop in zip(first, last, strict=True))
        return (z, y, x), (
            self.axes[0][None, None, x],
            self.axes[1][None, y, None],
            self.axes[2][z, None, None],
        )

    def around(self, centre_mm: ArrayLike, reach_mm: ArrayLike) -> tuple[Box, Coordinates]:
        return self.region(np.subtract(centre_mm, reach_mm), np.add(centre_mm, reach_mm))

    def paint(self, box: Box, distance_mm: Field, tissue: Tissue) -> None:
        picture = self.picture[box]
        inside = np.broadcast_to(distance_mm < EDGE_MM / 2, picture.shape)
        texture = 1 + tissue.fine * self.fine[box][inside] + tissue.coarse * self.coarse[box][inside]
        signal, below = getattr(tissue, self.contrast) * np.maximum(texture, 0), picture[inside]
        share = coverage(np.broadcast_to(distance_mm, picture.shape)[inside])
        picture[inside] = below + share * (signal - below)

    def paint_bone(self, box: Box, distance_mm: Field) -> None:
        self.paint(box, distance_mm, tissues.CORTICAL_BONE)
        self.paint(box, distance_mm + 2, tissues.MARROW)

    def tubes(self, segments: Iterable[Segment]) -> Field:
        """The distance to the nearest tube, wherever that is near."""
        nearest = np.full_like(self.picture, EDGE_MM)
        for segment in segments:
            ends, reach_mm = np.array([segment.start_mm, segment.end_mm]), segment.radius_mm + EDGE_MM
            box, at = self.region(ends.min(axis=0) - reach_mm, ends.max(axis=0) + reach_mm)
            x, y, z = (value - start for value, start in zip(at, ends[0].tolist(), strict=True))
            dx, dy, dz = (ends[1] - ends[0]).tolist()
            along = np.clip((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-9), 0, 1)
            distance = length(x - along * dx, y - along * dy, z - along * dz) - segment.radius_mm
            np.minimum(nearest[box], distance, out=nearest[box])
        return nearest


def _paint_wall(canvas: _Canvas, torso: Torso) -> np.ndarray:
    box, at = canvas.region(LOW_MM, HIGH_MM)
    cage, muscle_mm = torso.rib_cage(*at), torso.muscle_mm(*at)
    # Nothing is seen of the wall's picture deep inside the cavity, so that part is left out.
    hidden = -torso.cavity(*at) - 12
    skin = cage - muscle_mm - torso.fat_mm
    canvas.paint(box, np.maximum(skin, hidden), tissues.SKIN)
    canvas.paint(box, np.maximum(skin + 2, hidden), tissues.FAT)
    canvas.paint(box, np.maximum(cage - muscle_mm + 0.8 * canvas.coarse, hidden), tissues.MUSCLE)
    fascia = np.abs(cage - 0.65 * muscle_mm + 1.5 * canvas.coarse) + 0.5 + 0.4 * canvas.fine
    canvas.paint(box, fascia, tissues.FAT)
    # Where the coarse texture changes sign, sheets of fat run through muscle and sheets of fibre through fat.
    sheets = 5 * np.abs(canvas.coarse) + 0.9 + 0.3 * canvas.fine
    canvas.paint(box, np.maximum(sheets, np.maximum(cage - muscle_mm, hidden)), tissues.FAT)
    canvas.paint(box, np.maximum(sheets, np.maximum(muscle_mm - cage, skin + 2)), tissues.MUSCLE)
    canvas.paint_bone(box, torso.ribs(*at))

    box, at = canvas.region((-60, 0, LOW_MM[2]), (60, HIGH_MM[1], HIGH_MM[2]))
    canvas.paint(box, np.maximum(cage[box] + 22, 3 - torso.cavity(*at)), tissues.MEDIASTINUM)
    canvas.paint(box, torso.aorta(*at), tissues.BLOOD)
    canvas.paint_bone(box, torso.spine(*at))
    canvas.paint(box, np.maximum(torso.column(*at), torso.discs(at[2]) - 1.5), tissues.CORTICAL_BONE)
    canvas.paint(box, np.maximum(torso.column(*at) + 1, torso.discs(at[2])), tissues.DISC)
    canvas.paint(box, torso.canal(*at), tissues.FLUID)
    canvas.paint(box, torso.canal(*at) + 4, tissues.CORD)
    return canvas.picture


def _paint_chest(canvas: _Canvas, organs: Organs) -> None:
    box, at = canvas.region((-152, -110, -125), (152, 110, HIGH_MM[2]))
    canvas.paint(box, -organs.abdomen(*at), tissues.MEDIASTINUM)
    lungs = organs.lungs(*at)
    canvas.paint(box, np.maximum(25 - np.abs(at[0]), 90 - at[2]), tissues.MUSCLE)
    canvas.paint(box, lungs, tissues.LUNG)
    canvas.paint(box, np.maximum(canvas.tubes(organs.lung_vessels)[box], lungs - 8), tissues.LUNG_VESSEL)
    canvas.paint(box, np.maximum(length(at[0], at[1] - 6) - 8, 80 - at[2]), tissues.AIR)

    box, at = canvas.around(organs.heart_mm, 72)
    heart = np.maximum(organs.heart(*at), 1 - organs.abdomen(*at))
    septum = 5 - np.abs(0.6 * (at[0] - organs.heart_mm[0]) + 0.8 * (at[1] - organs.heart_mm[1]))
    canvas.paint(box, heart, tissues.MUSCLE)
    canvas.paint(box, np.maximum(heart + 8 + 1.5 * canvas.coarse[box], septum), tissues.BLOOD)


def _paint_abdomen(canvas: _Canvas, organs: Organs) -> None:
    box, at = canvas.region((-152, -110, LOW_MM[2]), (152, 110, 20))
    abdomen, liver, kidneys = organs.abdomen(*at), organs.liver(*at), organs.kidney(*at)
    canvas.paint(box, abdomen, tissues.MUSCLE)
    canvas.paint(box, abdomen + DIAPHRAGM_THICKNESS_MM + 1, tissues.VISCERAL_FAT)
    bowel = np.maximum(canvas.tubes(organs.bowel)[box], 3 - np.minimum(liver, kidneys))
    bowel = np.maximum(bowel, abdomen + DIAPHRAGM_THICKNESS_MM + 2)
    canvas.paint(box, np.maximum(np.minimum(liver, kidneys) - 1.5, abdomen + 2), tissues.CAPSULE)
    canvas.paint(box, bowel, tissues.GUT_WALL)
    canvas.paint(box, bowel + 3.5 + canvas.fine[box], tissues.GUT_CONTENT)
    canvas.paint(box, kidneys, tissues.KIDNEY_CORTEX)
    canvas.paint(box, kidneys + 8 + 1.5 * canvas.fine[box], tissues.KIDNEY_MEDULLA)
    canvas.paint(box, np.maximum(kidneys - 2, organs.kidney(*at, sinus=True)), tissues.VISCERAL_FAT)
    canvas.paint(box, liver, tissues.LIVER)
    canvas.paint(box, np.maximum(canvas.tubes(organs.liver_vessels)[box], liver), tissues.BLOOD)

    box, at = canvas.region((-45, -40, LOW_MM[2]), (5, 30, 30))
    canvas.paint(box, organs.cava(*at), tissues.BLOOD)

    box, at = canvas.around(organs.spleen_mm, 56)
    spleen = organs.spleen(*at)
    canvas.paint(box, spleen - 1.5, tissues.CAPSULE)
    canvas.paint(box, spleen, tissues.SPLEEN)
    box, at = canvas.around(organs.stomach_mm, 56)
    stomach = organs.stomach(*at)
    canvas.paint(box, stomach, tissues.GUT_WALL)
    canvas.paint(box, stomach + 5 + canvas.fine[box], tissues.GUT_CONTENT)
    # Lying on the back, gas gathers at the front.
    canvas.paint(box, np.maximum(stomach + 5, at[1] - organs.stomach_mm[1] + 14), tissues.AIR)
    box, at = canvas.around(organs.tumour_mm, max(organs.tumour_radii_mm) + 5)
    canvas.paint(box, organs.tumour(*at), tissues.TUMOUR)


def paint_atlas(organs: Organs, contrast: str, texture_seed: np.random.SeedSequence) -> Atlas:
    canvas = _Canvas(contrast, np.random.default_rng(texture_seed))
    wall = _paint_wall(canvas, organs.torso)
    canvas.picture = np.zeros_like(wall)
    _paint_chest(canvas, organs)
    _paint_abdomen(canvas, organs)
    return Atlas(wall, canvas.picture)
