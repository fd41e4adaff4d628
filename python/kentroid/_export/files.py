"""Atomic file output."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def write_atomically(path: FilePath, text: str) -> None:
    """Replaces the file at `path` by `text`. If that fails, the file is unchanged."""
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("x", encoding="ascii") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target_path, temporary_path)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
