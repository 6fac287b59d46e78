"""Writes an export's files: all of them or none, and never over a file that it did not write.

A hidden record beside the files holds their hashes, so that a later export knows which are still its own.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from watchybench.cache import digest
from watchybench.errors import InputError

_RECORD_VERSION = 1


def write(folder: Path, name: str, files: Mapping[str, str | bytes]) -> list[Path]:
    """Replaces the export called `name` in `folder` with `files`, which are keyed by relative path."""
    contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    record = f".watchybench-{name}.json"
    earlier = _read_record(folder / record)
    for path in {**earlier, **contents}:
        _check_is_ours(folder, path, earlier.get(path), contents.get(path))
    hashes = {path: _hash(content) for path, content in sorted(contents.items())}
    contents[record] = json.dumps({"version": _RECORD_VERSION, "files": hashes}, indent=2).encode() + b"\n"
    _swap(folder, contents, [path for path in earlier if path not in contents])
    return [folder / path for path in files]


def _hash(content: bytes) -> str:
    """The same after git has changed the line ends."""
    return digest(content.replace(b"\r\n", b"\n"))


def _read_record(path: Path) -> dict[str, str]:
    if not os.path.lexists(path):
        return {}
    try:
        record = json.loads(path.read_bytes())
        files = dict(record["files"])
        inside = all((path.parent / name).resolve().is_relative_to(path.parent.resolve()) for name in files)
        if record["version"] == _RECORD_VERSION and inside:
            return files
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is damaged or from a later watchybench. Export to another folder.")


def _check_is_ours(folder: Path, name: str, earlier_hash: str | None, content: bytes | None) -> None:
    path = folder / name
    if not os.path.lexists(path):
        return
    ours = (earlier_hash, content and _hash(content))
    if path.is_symlink() or not path.is_file() or _hash(path.read_bytes()) not in ours:
        why = "has been edited since it was exported" if earlier_hash else "is not from this model's export"
        raise InputError(f"{path} {why}, so nothing was written. Move it away, or export to another folder.")


def _swap(folder: Path, contents: Mapping[str, bytes], stale: list[str]) -> None:
    """Every byte is on the disk before anything moves, and a failure or Ctrl-C moves everything back."""
    changed = {name: content for name, content in contents.items() if not _holds(folder / name, content)}
    with ExitStack() as made:
        for name in contents:
            _make_folders((folder / name).parent, made)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch, ExitStack() as undo:
            for number, content in enumerate(changed.values()):
                Path(scratch, f"new{number}").write_bytes(content)
            for number, name in enumerate([*changed, *stale]):
                _move(folder / name, Path(scratch, f"old{number}"), undo)
                _move(Path(scratch, f"new{number}"), folder / name, undo)
            undo.pop_all()
            made.pop_all()


def _holds(path: Path, content: bytes) -> bool:
    """Such a file is left alone, so that the user's build does not compile it again."""
    return path.is_file() and path.read_bytes() == content


def _make_folders(folder: Path, undo: ExitStack) -> None:
    for path in reversed([folder, *folder.parents]):
        if not path.is_dir():
            path.mkdir()
            undo.callback(path.rmdir)


def _move(source: Path, destination: Path, undo: ExitStack) -> None:
    if source.exists():
        undo.callback(lambda: source.exists() or destination.replace(source))
        source.replace(destination)
