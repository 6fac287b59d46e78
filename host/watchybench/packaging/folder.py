"""Writes an export's files: all of them or none, and never over a file that it did not write.

A hidden record beside the files holds their hashes, so that a later export knows which are still its own.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from watchybench.cache import digest
from watchybench.errors import InputError

_RECORD_VERSION = 1
_RECORD_PREFIX = ".watchybench-"
_FILE_ENDINGS = (".c", ".h", ".cpp", ".ino", ".py", ".mpy", ".zip")


@dataclass(frozen=True)
class Record:
    files: dict[str, str] = field(default_factory=dict)
    """Hashes by relative path."""
    meanings: dict[str, str] = field(default_factory=dict)
    """As `numbering` gives them."""


def check_place(folder: Path) -> None:
    """Refuses what cannot be the folder, before any slow work."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"--out names a folder, and {nearest} is a file.")
    if nearest != folder and folder.suffix in _FILE_ENDINGS:
        raise InputError(f"--out names a folder, not a file. Try --out {folder.parent} --name {folder.stem}.")


def exports(folder: Path) -> list[str]:
    """The names of the exports that the folder holds."""
    return sorted(path.stem.removeprefix(_RECORD_PREFIX) for path in folder.glob(_record_name("*")))


def write(
    folder: Path, name: str, files: Mapping[str, str | bytes], meanings: Mapping[str, str] | None = None
) -> list[Path]:
    """Replaces the export called `name` in `folder` with `files`, which are keyed by relative path."""
    contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    hashes = {path: _hash(content) for path, content in sorted(contents.items())}
    earlier = read_record(folder, name).files
    for path in earlier | hashes:
        _check_is_ours(folder, path, earlier.get(path), hashes.get(path))
    record = {"version": _RECORD_VERSION, "files": hashes, "meanings": meanings or {}}
    contents[_record_name(name)] = json.dumps(record, indent=2).encode() + b"\n"
    stale = [path for path in earlier if path not in contents]
    _swap(folder, contents, stale)
    for emptied in sorted({parent for path in stale for parent in Path(path).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / emptied).rmdir()
    return [folder / path for path in files]


def read_record(folder: Path, name: str) -> Record:
    """An empty one, if there has been no such export."""
    path = folder / _record_name(name)
    if not os.path.lexists(path):
        return Record()
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        stored = json.loads(path.read_bytes())
        record = Record(dict(stored["files"]), dict(stored.get("meanings", {})))
        inside = all((folder / file).resolve().is_relative_to(folder.resolve()) for file in record.files)
        if stored["version"] == _RECORD_VERSION and inside:
            return record
    raise InputError(f"{path} is damaged or from a later watchybench. Export to another folder.")


def _record_name(name: str) -> str:
    return f"{_RECORD_PREFIX}{name}.json"


def _hash(content: bytes) -> str:
    """The same after git has changed the line ends."""
    return digest(content.replace(b"\r\n", b"\n"))


def _check_is_ours(folder: Path, name: str, earlier_hash: str | None, new_hash: str | None) -> None:
    path = folder / name
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink() and _hash(path.read_bytes()) in (earlier_hash, new_hash):
        return
    why, remedy = "is not from this model's export", "Move it away"
    if earlier_hash:
        why = "has been edited since it was exported"
    elif owners := [other for other in exports(folder) if name in read_record(folder, other).files]:
        why, remedy = f"is from the export {owners[0]}", f"Replace that with --name {owners[0]}"
    raise InputError(f"{path} {why}, so nothing was written. {remedy}, or export to another folder.")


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
