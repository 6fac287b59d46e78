"""A training library's model becomes a Forest."""

from watchybench.importers.dispatch import load

__all__ = ["load"]
