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
    def version(self) -> dict[str, Any]:
        """What the server said of the file when it was first asked."""
        return self._present_version()

    def _present_version(self) -> dict[str, Any]:
        system, path = self._place
        system.invalidate_cache(path)
        facts = system.info(path)
        return {key: facts.get(key) for key in ("size", "ETag", "etag", "Last-Modified", "mtime")}

    def differs_from(self, version: dict[str, Any]) -> bool:
        """A server that does not answer is no sign of a change."""
        try:
            return self._present_version() != version
        except OSError:
            return False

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
        return SimpleNamespace(st_size=int(self.version["size"]))

    def resolve(self) -> "Remote":
        return self

    absolute = resolve


Place = Path | Remote
