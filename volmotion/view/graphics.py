"""Finding out whether anything can be drawn, as VTK ends the process when it cannot."""

import os
import subprocess
import sys
from functools import cache

from volmotion.errors import InputError

CHOICE, OFF_SCREEN = "VTK_DEFAULT_OPENGL_WINDOW", ("vtkEGLRenderWindow", "vtkOSOpenGLRenderWindow")
NO_DISPLAY = "There is no display for a window. Write a picture or a movie with --out."
PROBE = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.SetSize(8, 8)
window.Render()
print(window.GetClassName() * ("OpenGL version" in window.ReportCapabilities()))
"""


class NoGraphicsError(InputError):
    """OpenGL is missing."""


def require_graphics(*, window: bool = False) -> None:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        if window:
            raise InputError(NO_DISPLAY)
        # Left to itself, VTK first tries a display, and warns.
        for name in OFF_SCREEN:
            if CHOICE not in os.environ and _working_window(name) == name:
                os.environ[CHOICE] = name
    found = _working_window(os.environ.get(CHOICE, ""))
    if not found:
        raise NoGraphicsError(
            "OpenGL cannot be started. On Debian or Ubuntu, install it with: "
            "apt install libegl1 libgl1 libgl1-mesa-dri"
        )
    if window and found in OFF_SCREEN:
        raise InputError(NO_DISPLAY)


@cache
def _working_window(wanted: str) -> str:
    """The class of window that VTK can draw in when asked for this one, or empty."""
    environment = os.environ | ({CHOICE: wanted} if wanted else {})
    probe = subprocess.run([sys.executable, "-c", PROBE], env=environment, capture_output=True, text=True)
    return "" if probe.returncode else probe.stdout.strip().rpartition("\n")[2]
