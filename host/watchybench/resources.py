"""Where firmware/, boards/ and partitions/ are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]

BOARDS = _ROOT / "boards"
FIRMWARE = _ROOT / "firmware"
PARTITIONS = _ROOT / "partitions"
