"""This installation: how to add to it, and where firmware/, boards/ and partitions/ are.

They are inside the wheel, or at the top of a checkout.
"""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]

BOARDS = _ROOT / "boards"
FIRMWARE = _ROOT / "firmware"
PARTITIONS = _ROOT / "partitions"


def install_command(*packages: str) -> str:
    """What adds Python packages to this environment, active or not. One made by uv may have no pip."""
    words = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):
        words = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*words, *packages])
