"""Finds the importer for a live model or a file, by its type or its first bytes."""

import json
import os
from pathlib import Path

from watchybench.errors import InputError
from watchybench.importers import ubjson, xgboost
from watchybench.model.trained import Trained


def load(model_or_path: object, *, missing: float | None = None, trust_pickle: bool = False) -> Trained:
    """Imports a live model or a saved one, exactly, or raises InputError naming what stands in the way."""
    if isinstance(model_or_path, str | os.PathLike):
        path = Path(model_or_path)
        try:
            data = path.read_bytes()
            document = ubjson.loads(data) if data[:2] == b"{L" else json.loads(data)
            return xgboost.from_document(document, data, missing)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
    return xgboost.from_object(model_or_path, missing)
