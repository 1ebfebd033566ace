"""Run volmotion as a user does."""

import json
import subprocess
import sys
from typing import Any


def volmotion(*words: object) -> Any:
    """The figures of one verb, run in a process of its own."""
    command = [sys.executable, "-m", "volmotion", *map(str, words), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout)
