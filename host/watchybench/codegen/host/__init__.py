"""C for a PC. The kernels are the fixed C files here; the Python writes the tables and macros that they
read."""

from watchybench.codegen.host.files import core

__all__ = ["core"]
