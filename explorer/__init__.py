"""See where and why a land-cover model is wrong.

The names in ``__init__.pyi`` are imported on first use, so that commands start quickly.
"""

import lazy_loader

from explorer.core.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
