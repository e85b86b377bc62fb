"""Where version 0.1.0 had `Reader`, which programs that were copied from its example import."""

from cacheblame.parsing.reader import Reader

__all__ = ["Reader"]
