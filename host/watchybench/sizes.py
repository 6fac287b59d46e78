"""Byte counts, as people write them."""

import re

from watchybench.errors import InputError

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
_UNITS = {"": 1, "k": KIB, "m": MIB, "g": GIB}
_SIZE = re.compile(r"(0x[0-9a-f]{1,16}|\d{1,16}(?:\.\d+)?) *(?:([kmg])(?:i?b)?|b|bytes)?", re.IGNORECASE)


def parse_size(size: str | int) -> int:
    """Reads `98304`, `0x18000` or `96KiB`. As in chips' data sheets, K, KB and KiB all mean 1,024 bytes."""
    match = _SIZE.fullmatch(str(size).strip())
    # With no unit, 96.000 is as likely to group thousands as to mean 96 bytes.
    if not match or ("." in match[1] and not match[2]):
        raise InputError(f"{size!r} is not a size. Give bytes, or a number with a unit such as 96KiB.")
    number = int(match[1], 16) if match[1].lower().startswith("0x") else float(match[1])
    return int(number * _UNITS[(match[2] or "").lower()])


def format_size(count: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if count >= unit:
            return f"{count / unit:.{1 if unit == KIB else 2}f}".rstrip("0").rstrip(".") + f" {name}"
    return f"{count} B"
