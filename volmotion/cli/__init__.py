"""The command line. Verbs import their workflows when called, so that `--help` answers at once."""

from volmotion.cli.program import app, main

__all__ = ["app", "main"]
