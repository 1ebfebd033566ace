"""Following one contour through a 2D cine, and forecasting it."""

from volmotion.tracking.protocol import TRACKERS, Contour, Tracker, make_tracker

__all__ = ["TRACKERS", "Contour", "Tracker", "make_tracker"]
