"""Folders of built things, keyed by their inputs. An entry is whole or absent."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def root() -> Path:
    """The cache folder: `WATCHYBENCH_CACHE`, else the platform's own."""
    return Path(os.environ.get("WATCHYBENCH_CACHE") or user_cache_path("watchybench")).absolute()


def digest(*parts: str | bytes) -> str:
    """A key that changes when any part does."""
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:32]


def entry(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry's folder. If it is absent, `fill` writes it in a draft folder while other processes wait."""
    folder = root() / kind / key
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / f"{key}.lock"):
        if not folder.is_dir():
            draft = folder.parent / f"{key}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder
