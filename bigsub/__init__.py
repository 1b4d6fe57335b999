"""Face subspaces from more images than fit in memory."""

import lazy_loader

__version__ = "0.2.0"

# The public names are in __init__.pyi. Each is imported on first use, so that commands start fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
