"""Folders of built things, keyed by their inputs. An entry is whole or absent.

A ledger lists each entry that was made here, with its size and the entries that it was made from. Every
process that uses the cache holds a shared lock on the ledger until it ends. The last one to leave prunes, so
nothing in use is removed, and only by the ledger, so nothing of anyone else's is.
"""

import atexit
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from watchybench.errors import InputError, WatchybenchError
from watchybench.sizes import GIB, parse_size

_LIMIT = 4 * GIB
_KEPT_SHARE = 0.75
"""Of the limit. The room that this leaves makes pruning rare."""
_LEDGER = "watchybench-ledger-1"
_LINE = re.compile(r"^([\w-]+/[\w-]+) (\d+)((?: [\w-]+/[\w-]+)*)\n", re.MULTILINE)

_held: dict[Path, int] = {}
"""The locked ledger of each cache folder that this process uses."""
_needs: ContextVar[set[str] | None] = ContextVar("needs", default=None)
"""What the entry that is being filled has used so far."""


def root() -> Path:
    """The cache folder: `WATCHYBENCH_CACHE`, else the platform's own."""
    return Path(os.environ.get("WATCHYBENCH_CACHE") or user_cache_path("watchybench")).absolute()


def limit() -> int:
    """The bytes past which the cache is pruned: `WATCHYBENCH_CACHE_SIZE`, else the default."""
    try:
        return parse_size(os.environ.get("WATCHYBENCH_CACHE_SIZE") or _LIMIT)
    except InputError as error:
        raise InputError(f"WATCHYBENCH_CACHE_SIZE: {error}") from None


def digest(*parts: str | bytes) -> str:
    """A key that changes when any part does."""
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:32]


def place(kind: str, key: str) -> Path:
    """Where the entry is, or would be. If it is there, it stays for as long as this process runs."""
    top = root()
    with suppress(OSError):  # A cache that cannot be written or locked still serves.
        _hold(top)
        os.utime(top / kind / key)
    if (needs := _needs.get()) is not None:
        needs.add(f"{kind}/{key}")
    return top / kind / key


def entry(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry's folder, which `fill` writes if it is absent.

    It may name the files of other entries that `fill` asks for: those outlive it.
    """

    def fill_and_list(draft: Path) -> None:
        needs: set[str] = set()
        token = _needs.set(needs)
        try:
            fill(draft)
        finally:
            _needs.reset(token)
        size = sum(path.lstat().st_size for path in (draft, *draft.rglob("*")))
        with (draft.parents[1] / _LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write(" ".join([f"{kind}/{key}", str(size), *needs]) + "\n")

    return made_once(place(kind, key), fill_and_list)


def unpickled(path: Path) -> Any:
    """A file of an entry. A power cut can leave one empty or short."""
    import pickle

    try:
        return pickle.loads(path.read_bytes())
    except (EOFError, pickle.UnpicklingError):
        _remove(path.parent)
        raise WatchybenchError(f"{path.parent} was damaged, and is now removed. Try again.") from None


def made_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """If the folder is absent, `fill` writes it under another name while other processes wait."""
    if folder.is_dir():
        return folder
    from filelock import FileLock  # It is slow to import.

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _hold(top: Path) -> None:
    """Windows has no shared locks, so nothing is pruned there."""
    if sys.platform == "win32" or (top in _held and os.fstat(_held[top]).st_nlink):
        return
    import fcntl

    most = limit()
    top.mkdir(parents=True, exist_ok=True)
    _held[top] = descriptor = os.open(top / _LEDGER, os.O_RDONLY | os.O_CREAT, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    atexit.register(_leave, top, descriptor, os.fstat(descriptor).st_size, most)


def _leave(top: Path, descriptor: int, ledger_bytes: int, most: int) -> None:
    import fcntl

    _held.pop(top, None)
    with suppress(OSError, KeyboardInterrupt):
        grown = os.fstat(descriptor).st_size != ledger_bytes
        os.close(descriptor)  # A forked process shares this lock, and so keeps it.
        if grown:
            with (top / _LEDGER).open("r+", encoding="utf-8", errors="replace") as ledger:
                fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if (kept := _pruned(top, ledger.read(), most)) is not None:
                    ledger.seek(0)
                    ledger.write(kept)
                    ledger.truncate()


def _pruned(top: Path, ledger: str, most: int) -> str | None:
    """Removes the entries that were used longest ago, and gives the new ledger. None if all of them fit."""
    # The newest first, which puts an entry before those that it was made from. The sort keeps that order.
    lines: dict[str, re.Match[str]] = {}
    for line in reversed(list(_LINE.finditer(ledger))):
        lines.setdefault(line[1], line)
    total = sum(int(line[2]) for line in lines.values())
    if total <= most:
        return None
    used = dict.fromkeys(lines, 0)
    for name, line in lines.items():
        with suppress(FileNotFoundError):
            used[name] = max(used[name], (top / name).stat().st_mtime_ns)
        for need in used.keys() & line[3].split():
            used[need] = max(used[need], used[name])
    for name in sorted(lines, key=used.__getitem__):
        if total <= _KEPT_SHARE * most:
            break
        _remove(top / name)
        total -= int(lines.pop(name)[2])
    return "".join(line[0] for line in reversed(lines.values()))


def _remove(folder: Path) -> None:
    """By way of its draft, so that it is never half there."""
    draft = Path(f"{folder}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(FileNotFoundError):
        folder.rename(draft)
    shutil.rmtree(draft, ignore_errors=True)
    Path(f"{folder}.lock").unlink(missing_ok=True)
