"""What a user's model is, as bytes that are quicker to get than the imported model."""

import hashlib
import os
import pickle
from pathlib import Path
from types import SimpleNamespace


def fingerprint(model: object) -> bytes | None:
    """Equal only for equal models. None for a study name, or an object that does not pickle."""
    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file() or not os.access(model, os.R_OK):
            return None
        with Path(model).open("rb") as file:
            return b"file " + hashlib.file_digest(file, "sha256").digest()
    whole = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=whole.update), protocol=5)
    try:
        pickler.dump(model)
    except Exception:  # An object's own pickling may raise anything. The importer will judge it.
        return None
    return b"object " + whole.digest()
