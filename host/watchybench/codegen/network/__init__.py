"""A network as C: a function for each layer, calling the fixed kernels of this folder."""

from watchybench.codegen.network.source import MICROPYTHON_REFUSAL, core

__all__ = ["MICROPYTHON_REFUSAL", "core"]
