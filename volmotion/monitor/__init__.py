"""The live 3D loop."""

from volmotion.monitor.monitor import MotionMonitor, Step

__all__ = ["MotionMonitor", "Step"]
