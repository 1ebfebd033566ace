"""What listeners are told."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from volmotion.errors import InputError
from volmotion.evaluation import Targets
from volmotion.monitor import Step
from volmotion.monitor.gating import Gate
from volmotion.motion import MotionModel, MotionState
from volmotion.serve import igtl, mrd
from volmotion.serve.clients import Client, Part


class Answers:
    def __init__(self, model: MotionModel, targets: Targets, gate: Gate | None) -> None:
        self._targets, self._gate = targets, gate
        for name, count in Counter(map(igtl.device_name, targets.names)).items():
            if count > 1:
                raise InputError(
                    f"OpenIGTLink keeps 20 bytes of a name, and {count} start with {name!r}. Shorten them."
                )
        self._structures = {key: name for name in model.structures for key in (name, igtl.device_name(name))}
        self.images = {*self._structures, "volume", "field"}

    def of_step(self, clients: Sequence[Client], step: Step, time_s: float, n_dropped: int) -> None:
        """No position and no image leaves unless the step is ok."""
        ahead, positions, beam_on = step.ahead, b"", False
        text = f"{step.status}: {step.reason or 'The forecast is trusted.'}"
        if self._targets.names:
            text += f" uncertainty_mm={self._targets.uncertainty_mm(ahead).max():.2f}"
        else:
            text += f" uncertainty_mm={_organs_radius_mm(ahead):.2f}"
        text += f" horizon_s={ahead.time_s - step.now.time_s:.3f} dropped={n_dropped}"
        if step.status == "ok":
            places = zip(self._targets.names, self._targets.move(ahead), strict=True)
            positions = b"".join(igtl.transform(name, time_s, point_mm) for name, point_mm in places)
            beam_on = self._gate is not None and self._gate.is_open(ahead)
        ending, made = self._ending(text, time_s, beam_on), dict[str, Part]()
        for client in clients:
            wanted = client.take_requests() if step.status == "ok" else []
            made |= {name: self._image(name, ahead, time_s) for name in wanted if name not in made}
            client.send(
                [mrd.text(text)] if client.is_mrd else [positions, *(made[name] for name in wanted), ending]
            )

    def of_nothing(self, clients: Sequence[Client], text: str, time_s: float) -> None:
        for client in clients:
            client.send([mrd.text(text) if client.is_mrd else self._ending(text, time_s, False)])

    def _ending(self, text: str, time_s: float, beam_on: bool) -> bytes:
        beam = igtl.string("beam", time_s, "on" if beam_on else "off") if self._gate else b""
        return beam + igtl.string("status", time_s, text)

    def _image(self, name: str, state: MotionState, time_s: float) -> Part:
        if name in self._structures:
            array = state.mask(self._structures[name]).array
        else:
            array = state.volume().array if name == "volume" else state.field().itk_field()
        return partial(igtl.image, name, time_s, array, state.model.reference.grid)


def _organs_radius_mm(state: MotionState) -> float:
    return float(np.median(state.uncertainty_mm(state.model.organ_points_mm)))
