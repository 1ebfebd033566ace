"""Synthetic patients whose motion is known exactly."""

from volmotion.phantom.breathing import Breathing
from volmotion.phantom.phantom import Phantom
from volmotion.phantom.pose import Pose

__all__ = ["Breathing", "Phantom", "Pose"]
