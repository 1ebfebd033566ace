"""How bright each tissue is, and how uneven."""

from dataclasses import dataclass

CONTRASTS = ("t1", "bssfp")


@dataclass(frozen=True)
class Tissue:
    """Signal as a share of fat's, and the deviation of fine and coarse texture as a share of that signal."""

    t1: float
    bssfp: float
    fine: float = 0.05
    coarse: float = 0.03


AIR = Tissue(0.0, 0.0)
FAT = Tissue(0.92, 0.90, 0.06, 0.04)
VISCERAL_FAT = Tissue(0.72, 0.64, 0.09, 0.07)
MEDIASTINUM = Tissue(0.50, 0.46, 0.10, 0.15)
MUSCLE = Tissue(0.33, 0.22, 0.10, 0.06)
SKIN = Tissue(0.42, 0.35)
CORTICAL_BONE = Tissue(0.07, 0.05)
MARROW = Tissue(0.54, 0.38, 0.10, 0.05)
DISC = Tissue(0.26, 0.55)
FLUID = Tissue(0.12, 1.00)
CORD = Tissue(0.40, 0.30)
LUNG = Tissue(0.06, 0.06, 0.30, 0.20)
LUNG_VESSEL = Tissue(0.30, 0.55)
BLOOD = Tissue(0.16, 0.85)
LIVER = Tissue(0.56, 0.34, 0.05, 0.025)
TUMOUR = Tissue(0.28, 0.58, 0.08, 0.06)
# Capsules are too thin to see, but in bSSFP fat and water cancel in the voxels that hold both.
CAPSULE = Tissue(0.45, 0.10)
SPLEEN = Tissue(0.39, 0.48)
KIDNEY_CORTEX = Tissue(0.46, 0.50)
KIDNEY_MEDULLA = Tissue(0.30, 0.64, 0.10, 0.12)
GUT_WALL = Tissue(0.38, 0.28, 0.10)
GUT_CONTENT = Tissue(0.26, 0.58, 0.22, 0.32)
