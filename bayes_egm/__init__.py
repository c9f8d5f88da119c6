"""The true posterior of graphical models whose normalizing constant is intractable.

The public API is the names in ``__init__.pyi``, with those in each listed module's own ``__all__``.
Each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
