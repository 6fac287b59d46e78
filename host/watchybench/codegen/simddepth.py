"""The `simddepth` strategy: `simd`, with each node filled along the likeliest path."""

from functools import partial

from watchybench.codegen import simd

core = partial(simd.core, depth_first=True)
