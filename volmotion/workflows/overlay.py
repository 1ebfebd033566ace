"""A frame with its contours, as a picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_erosion, find_objects

from volmotion.arrays import BoolArray
from volmotion.geometry import Frame
from volmotion.geometry.intensity import intensity_range
from volmotion.geometry.lattice import reordered
from volmotion.io.planes import Plane
from volmotion.tracking import Contour

# Okabe and Ito's colours, which people with any kind of colour blindness can tell apart.
COLOURS = {"truth": (240, 228, 66), "forecast": (204, 121, 167), "tracked": (86, 180, 233)}
LOST_COLOUR, WHITE = (213, 94, 0), (255, 255, 255)
# Rightwards, downwards and into the picture, as radiologists hang each plane.
VIEWS = {
    "sagittal": ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "axial": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
}
SIDE_PIXELS, LINE_PIXELS, FONT_PIXELS, BAR_PIXELS = 512, 2, 15, 44
# Fat near a coil is far brighter than the organs.
GAMMA = 0.65


class Overlay:
    """Keeps the brightness of one frame throughout. A cine that is not `placed` is shown as it is stored."""

    def __init__(self, plane: Plane, first: Frame, *, placed: bool) -> None:
        self._grid, self._range = plane.grid, intensity_range(first.array)
        self._direction = np.transpose(VIEWS[plane.name]) if placed else plane.grid.direction
        shown = reordered(first.array, self._grid, self._direction)[1]
        extent_mm = (shown.size * shown.spacing_mm)[:2]
        width, height = np.ceil(extent_mm * SIDE_PIXELS / extent_mm.max()).astype(int).tolist()
        self._size, self._font = (width, height), ImageFont.load_default(FONT_PIXELS)

    def draw(self, frame: Frame, tracked: Contour, time_s: float, **others: BoolArray | None) -> np.ndarray:
        """(height, width, 3) uint8. `others` are masks named in `COLOURS`."""
        low, high = self._range
        grey = self._enlarged(np.clip((frame.array[0] - low) / (high - low), 0, 1) ** GAMMA)
        pixels = np.array(Image.fromarray(grey).convert("RGB"))
        colours = COLOURS | ({"tracked": LOST_COLOUR} if tracked.status == "lost" else {})
        masks = others | {"tracked": tracked.mask}
        for name, mask in masks.items():
            if mask is not None:
                inside = self._enlarged(mask) > 127
                for box in find_objects(inside.view(np.uint8)):
                    rim = inside[box] & ~binary_erosion(inside[box], iterations=LINE_PIXELS)
                    pixels[box][rim] = colours[name]
        picture = Image.new("RGB", (SIDE_PIXELS, self._size[1] + BAR_PIXELS))
        picture.paste(Image.fromarray(pixels), ((SIDE_PIXELS - self._size[0]) // 2, BAR_PIXELS))
        pen = ImageDraw.Draw(picture)
        lost = tracked.status == "lost"
        status = (
            f"LOST: {tracked.reason.partition(':')[0]}"
            if lost
            else f"ok, confidence {tracked.confidence:.2f}"
        )
        pen.text((8, 3), f"{time_s:.2f} s", WHITE, self._font)
        pen.text((96, 3), status, LOST_COLOUR if lost else WHITE, self._font)
        for n, name in enumerate(reversed(masks)):
            pen.text((8 + 88 * n, BAR_PIXELS // 2), name, colours[name], self._font)
        return np.asarray(picture)

    def _enlarged(self, image: np.ndarray) -> np.ndarray:
        upright = reordered((255 * image[None]).astype(np.uint8), self._grid, self._direction)[0][0]
        return np.asarray(Image.fromarray(upright).resize(self._size, Image.Resampling.BILINEAR))
