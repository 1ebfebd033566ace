"""Respiratory motion for MRI-guided radiotherapy research: model it, follow it live and forecast it."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `volmotion --help` does not wait for numba or torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
