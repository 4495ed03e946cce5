"""Pure functions from results to HoloViews objects. They need no app and no server."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
