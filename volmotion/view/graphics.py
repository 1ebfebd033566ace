"""Finding out whether anything can be drawn, as VTK ends the process when it cannot."""

import os
import subprocess
import sys
from functools import cache

from volmotion.errors import InputError

PROBE = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.SetSize(8, 8)
window.Render()
raise SystemExit("OpenGL version" not in window.ReportCapabilities())
"""


class NoGraphicsError(InputError):
    """OpenGL is missing."""


def require_graphics(*, window: bool = False) -> None:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        if window:
            raise InputError("There is no display for a window. Write a picture or a movie with --out.")
        # Left to itself, VTK first tries a display, and warns.
        for name in ("vtkEGLRenderWindow", "vtkOSOpenGLRenderWindow"):
            if "VTK_DEFAULT_OPENGL_WINDOW" not in os.environ and _can_draw(name):
                os.environ["VTK_DEFAULT_OPENGL_WINDOW"] = name
    if not _can_draw(os.environ.get("VTK_DEFAULT_OPENGL_WINDOW", "")):
        raise NoGraphicsError(
            "OpenGL cannot be started. On Debian or Ubuntu, install it with: "
            "apt install libegl1 libgl1 libgl1-mesa-dri"
        )


@cache
def _can_draw(window_class: str) -> bool:
    chosen = {"VTK_DEFAULT_OPENGL_WINDOW": window_class} if window_class else {}
    probe = subprocess.run([sys.executable, "-c", PROBE], env=os.environ | chosen, capture_output=True)
    return probe.returncode == 0
