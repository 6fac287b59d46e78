"""The part of Universal Binary JSON that XGBoost writes. Typed arrays become NumPy views of the bytes."""

import struct
from typing import Any

import numpy as np

_CODES = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def skip(self, size: int) -> int:
        """Moves past `size` bytes and returns where they start."""
        start = self.at
        self.at += size
        if size < 0 or self.at > len(self.data):
            raise ValueError("it ends early")
        return start

    def marker(self) -> bytes:
        return self.data[self.skip(1) : self.at]

    def accept(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.at)
        self.at += found
        return found

    def number(self, marker: bytes) -> Any:
        if marker not in _CODES:
            raise ValueError(f"byte {self.at - 1} is not UBJSON")
        return struct.unpack_from(_CODES[marker], self.data, self.skip(struct.calcsize(_CODES[marker])))[0]

    def text(self) -> str:
        return self.data[self.skip(self.number(self.marker())) : self.at].decode()

    def array(self) -> Any:
        if self.accept(b"$"):
            kind = np.dtype(_CODES[self.marker()])
            self.accept(b"#")
            count = self.number(self.marker())
            return np.frombuffer(self.data, kind, count, self.skip(count * kind.itemsize))
        if self.accept(b"#"):
            return [self.value() for _ in range(self.number(self.marker()))]
        items = []
        while not self.accept(b"]"):
            items.append(self.value())
        return items

    def value(self) -> Any:
        marker = self.marker()
        if marker == b"[":
            return self.array()
        if marker == b"S":
            return self.text()
        if marker == b"{":
            fields = {}
            while not self.accept(b"}"):
                key = self.text()
                fields[key] = self.value()
            return fields
        return _CONSTANTS[marker] if marker in _CONSTANTS else self.number(marker)


def loads(data: bytes) -> Any:
    return _Reader(data).value()
