"""A network as C: a function for each layer, calling the fixed kernels of this folder."""

from watchybench.codegen.network.source import core

__all__ = ["core"]
