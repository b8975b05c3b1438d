"""Contextual bandits that take raw data and need no tuning.

The public names are listed in __init__.pyi. Each is imported on first use, so that the command
line starts without Numba.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
