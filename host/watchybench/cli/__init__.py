"""The command line: the only code that prints."""

from watchybench.cli.app import main

__all__ = ["main"]
