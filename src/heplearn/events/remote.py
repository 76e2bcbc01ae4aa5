"""A file behind a URL, with the few methods of a path that the formats use."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urlsplit

from heplearn.errors import InputError, listing

# Some of fsspec's other protocols run templates, which a config must not be able to ask for.
_PROTOCOLS = {"http": "aiohttp", "https": "aiohttp", "root": "fsspec-xrootd and xrootd", "s3": "s3fs", "gs": "gcsfs"}
_BLOCK_BYTES = 1 << 21


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+:]*://", text))


@dataclass(frozen=True)
class Remote:
    url: str

    def __post_init__(self) -> None:
        if urlsplit(self.url).scheme not in _PROTOCOLS or "::" in urlsplit(self.url).path:
            raise InputError(f"{self}: files are read only by the protocols {listing(_PROTOCOLS)}.")

    def __str__(self) -> str:
        """Without a password or token, since it goes into reports."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name

    @property
    def _place(self) -> tuple[Any, str]:
        import fsspec

        try:
            return fsspec.url_to_fs(self.url)
        except (ImportError, ValueError):
            raise InputError(
                f"{self}: this protocol needs more packages. Install {_PROTOCOLS[urlsplit(self.url).scheme]}."
            ) from None

    @cached_property
    def _size(self) -> int:
        system, path = self._place
        return int(system.size(path))

    def matches(self) -> list["Remote"]:
        """Return the files that a pattern with * names."""
        if "*" not in urlsplit(self.url).path:
            return [self]
        (system, pattern), parts = self._place, urlsplit(self.url)
        prefix = self.url[: len(self.url) - len(pattern)] if self.url.endswith(pattern) else f"{parts.scheme}://"
        return [Remote(prefix + path) for path in sorted(system.glob(pattern))]

    def open(self, mode: str) -> IO[bytes]:
        system, path = self._place
        return system.open(path, mode, block_size=_BLOCK_BYTES, cache_type="blockcache")

    def stat(self) -> Any:
        return SimpleNamespace(st_size=self._size)

    def resolve(self) -> "Remote":
        return self

    absolute = resolve

    def samefile(self, other: Path) -> bool:
        return False


Place = Path | Remote
