"""Folders for unfinished work. Those that a killed process left are cleared by the next one."""

import fcntl
import json
import os
import shutil
import socket
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

_LOCK = ".heplearn-lock"


class ScratchFolder:
    """A new folder in `parent`, which goes with `close` or with this object. Copies in other processes leave it alone.

    `purpose` names the output that it serves.
    """

    def __init__(self, parent: Path, prefix: str, purpose: str | None = None) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(parent, prefix, purpose)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
        lock = (self.path / _LOCK).open("w", encoding="utf-8")
        self.close = weakref.finalize(self, _remove, self.path, lock, os.getpid())
        # The system frees the lock when its process dies. A folder that cannot be locked stays unsigned, and so safe.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            json.dump({"host": socket.gethostname(), "purpose": purpose}, lock)
            lock.flush()

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}


def _remove(folder: Path, lock: IO[str], owner: int) -> None:
    with suppress(OSError):
        lock.close()
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def clear_abandoned(parent: Path, prefix: str, purpose: str | None = None) -> None:
    """Some shared file systems hide other machines' locks, so their folders go only if they serve the same output."""
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError, ValueError):
            with (folder / _LOCK).open("r+", encoding="utf-8") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                maker = json.load(lock)
            if maker["host"] == socket.gethostname() or (purpose and maker["purpose"] == purpose):
                shutil.rmtree(folder)
