"""A motion model of the window round the target, whose coefficients are forecast."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.forecast import make_forecaster
from volmotion.geometry import Deformation, Frame, Volume
from volmotion.geometry.resample import pull
from volmotion.motion.pca import Components, FieldPca
from volmotion.registration.native import LEVELS, NativeEngine
from volmotion.tracking.forecasters.patches import side_mm, square
from volmotion.tracking.forecasters.protocol import LastContour
from volmotion.tracking.forecasters.shift import ShiftForecaster

# The finest level of registration is left out: three modes hold none of its detail.
MARGIN_MM, PIXEL_MM = 30.0, LEVELS[-2].voxel_mm
N_MODES, FEWEST_FRAMES = 3, 8


class PcaForecaster(LastContour):
    """Shifts the contour for the first `fit_s`, which gives the modes, and deforms it from then on."""

    def __init__(
        self, *, horizon_s: float, forecaster: str | Path = "transformer", fit_s: float = 10.0
    ) -> None:
        super().__init__(horizon_s=horizon_s)
        if not 0 < fit_s < np.inf:
            raise InputError(f"fit_s is {fit_s}. Give the seconds of a few breaths.")
        self._fit_s = fit_s
        self._meanwhile = ShiftForecaster(horizon_s=horizon_s, forecaster=forecaster)
        self._forecaster = make_forecaster(forecaster, horizon_s=horizon_s)
        self._times_s: list[float] = []
        self._model: Components | None = None

    def _forecast(self, frame: Frame, mask: Volume, centroid_mm: FloatArray) -> FloatArray | None:
        if not self._times_s:
            side = side_mm(mask, MARGIN_MM)
            self._window = square(frame.grid, centroid_mm, side, round(side / PIXEL_MM))
            self._first_mm = np.array(centroid_mm)
            self._engine = NativeEngine(self._seen(frame, np.zeros(3)), levels=LEVELS[:-1])
        # The window follows the target, or a deep breath would carry it out of the registration's reach.
        shift_mm = centroid_mm - self._first_mm
        found = self._engine.register(self._seen(frame, shift_mm))
        found = replace(found, vectors_mm=found.vectors_mm + shift_mm)
        if self._model is None:
            self._learn(frame.time_s, found, mask)
            return self._meanwhile._forecast(frame, mask, centroid_mm)
        modes = self._model.modes_mm[:, self._near].reshape(len(self._model.modes_mm), -1)
        now = np.linalg.lstsq(modes.T, found.vectors_mm[self._near].ravel())[0]
        ahead = self._forecaster.step(frame.time_s, now).mean
        # By way of the reference, so that the contour keeps the shape that the tracker gave it.
        grid, nodes = frame.grid, found.nodes
        at_rest = Volume(pull(mask.array, grid, grid, self._model.field(now), nodes), grid)
        back = Deformation(self._model.field(ahead), nodes, grid, grid)
        return back.warp(at_rest).array

    def _seen(self, frame: Frame, shift_mm: FloatArray) -> Volume:
        window, field_mm = self._window, shift_mm.astype(np.float32).reshape(1, 1, 1, 3)
        return Volume(pull(frame.array, frame.grid, window, field_mm, window, extend=True), window)

    def _learn(self, time_s: float, found: Deformation, mask: Volume) -> None:
        if not self._times_s:
            reach_mm = np.linalg.norm(found.nodes.points() - mask.centroid_mm, axis=1)
            near = reach_mm <= side_mm(mask, found.nodes.spacing_mm[:2].max()) / 2
            self._near: BoolArray = near.reshape(found.nodes.shape)
            self._pca = FieldPca(self._near)
        # A target that has not moved has no modes to give.
        if self._times_s and not found.vectors_mm[self._near].any():
            return
        self._pca.add(found.vectors_mm)
        self._times_s.append(time_s)
        if time_s - self._times_s[0] >= self._fit_s and len(self._times_s) >= FEWEST_FRAMES:
            self._model = self._pca.components(n_modes=N_MODES)
            for earlier_s, scores in zip(self._times_s, self._model.scores, strict=True):
                self._forecaster.step(earlier_s, scores)
