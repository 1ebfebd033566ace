"""Deformable registration engines behind one protocol."""

from volmotion.registration.engine import ENGINES, Engine, make_engine, register

__all__ = ["ENGINES", "Engine", "make_engine", "register"]
