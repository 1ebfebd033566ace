"""What listeners are told."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.monitor.gating import Gate
from volmotion.motion import MotionModel, MotionState
from volmotion.motion.targets import Targets
from volmotion.serve import igtl

OWN_NAMES = ("status", "beam", "error", "volume", "field")


@dataclass(frozen=True)
class Answer:
    """`text` is for MRD, and the rest for OpenIGTLink. Only a trusted one has `positions` and `image`."""

    text: str
    ending: bytes
    positions: bytes = b""
    image: Callable[[str], bytes] | None = None
    made_s: float = field(default_factory=time.monotonic)

    @property
    def status(self) -> str:
        return self.text.partition(":")[0]


class Answers:
    """No two messages share a name, as pyigtl keeps only the latest of each."""

    def __init__(self, model: MotionModel, targets: Targets, gate: Gate | None) -> None:
        self.targets, self._model, self._gate = targets, model, gate
        taken = Counter([*map(igtl.device_name, targets.names), *OWN_NAMES])
        for name, count in taken.items():
            if count > 1 and name in OWN_NAMES:
                raise InputError(f"The server's own messages use the name {name!r}. Rename that target.")
            if count > 1:
                raise InputError(
                    f"OpenIGTLink keeps 20 bytes of a name, and {count} start with {name!r}. Shorten them."
                )
        self._masks: dict[str, str] = {}
        for number, name in enumerate(model.structures, 1):
            label = f"{name}_mask"
            fits = label == igtl.device_name(label) and label not in taken
            self._masks[label if fits else f"mask_{number}"] = name
        self.images = ("volume", "field", *self._masks)
        # Held while an image is decoded, so that any number of listeners cost the loop one core at most.
        self.decoding = threading.Lock()

    def rehearse(self) -> None:
        """So that no request waits for a compiler."""
        state = self._model.at_depth(1)
        for name in self.images[:3]:
            self._image(state, 0.0, name)

    def of_forecast(
        self, ahead: MotionState, radii_mm: FloatArray, time_s: float, horizon_s: float, n_dropped: int
    ) -> Answer:
        """`radii_mm` are those of the targets. No position and no image leaves unless the state is ok."""
        radius_mm = (
            radii_mm.max() if len(radii_mm) else np.median(ahead.uncertainty_mm(self._model.organ_points_mm))
        )
        text = (
            f"{ahead.status}: {ahead.reason or 'The forecast is trusted.'} "
            f"uncertainty_mm={radius_mm:.2f} horizon_s={horizon_s:g} dropped={n_dropped}"
        )
        if ahead.status != "ok":
            return self.of_nothing(text, time_s)
        places = zip(self.targets.names, self.targets.move(ahead), strict=True)
        positions = b"".join(igtl.transform(name, time_s, point_mm) for name, point_mm in places)
        ending = self._ending(text, time_s, beam_on=self._gate is not None and self._gate.is_open(ahead))
        return Answer(text, ending, positions, cache(partial(self._image, ahead, time_s)))

    def of_nothing(self, text: str, time_s: float) -> Answer:
        return Answer(text, self._ending(text, time_s, beam_on=False))

    @staticmethod
    def of_mistake(reason: str) -> Answer:
        return Answer(f"error: {reason}", igtl.string("error", 0, reason))

    def _ending(self, text: str, time_s: float, *, beam_on: bool) -> bytes:
        beam = igtl.string("beam", time_s, "on" if beam_on else "off") if self._gate else b""
        return beam + igtl.string("status", time_s, text)

    def _image(self, state: MotionState, time_s: float, name: str) -> bytes:
        if name in self._masks:
            array = state.mask(self._masks[name]).array
        else:
            array = state.volume().array if name == "volume" else state.field().itk_field()
        return igtl.image(name, time_s, array, self._model.reference.grid)
