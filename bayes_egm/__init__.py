"""The true posterior of graphical models whose normalizing constant is intractable.

Each name in ``__init__.pyi`` is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
