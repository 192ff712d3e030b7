"""Files that settings name, such as an arm's model or a room scan, identified by their content."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from manipkit.runtime.errors import UsageError

Fetch = Callable[[], bytes]
"""A function that returns an asset's content. It can be pickled."""

_HASH_DIGITS_IN_NAME = 16

asset_uploader = ContextVar[Callable[["Asset"], Fetch] | None]("asset_uploader", default=None)
"""A function that uploads an asset and returns the means to fetch it on another machine.

It is set only while jobs are sent to machines that cannot see this machine's disk.
"""


def sha256_of(path: Path) -> str:
    """Return the SHA-256 hash of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_named_by_content(path: Path) -> bool:
    """Say whether a file exists and still has the content whose hash `Asset.file_name` put in its name."""
    return path.is_file() and sha256_of(path)[:_HASH_DIGITS_IN_NAME] in path.name


@dataclass(frozen=True)
class Asset:
    """A file that can travel to worker processes, cluster nodes, datasets and checkpoints.

    Two assets are equal if their content and suffix are. Pickling an asset does not copy a file's content: the pickle
    holds the path or, on a cluster, a reference to the uploaded copy.

    Attributes:
        digest: The SHA-256 hash of the content, in hexadecimal.
        suffix: The ending of the file's name, such as `.ply`.
        source: The file, or a function that returns the content.
    """

    digest: str
    suffix: str
    source: Path | Fetch = field(compare=False)

    @classmethod
    def from_file(cls, path: Path, suffix: str) -> Self:
        """Make an asset from a file, which must not change while the asset is in use."""
        return cls(sha256_of(path), suffix, path)

    @classmethod
    def from_bytes(cls, content: bytes, suffix: str) -> Self:
        """Make an asset from content that is held in memory."""
        # Unlike a lambda, the bound method can be pickled.
        return cls(hashlib.sha256(content).hexdigest(), suffix, content.__bytes__)

    def __reduce__(self) -> tuple[Any, ...]:
        upload = asset_uploader.get()
        source = upload(self) if upload else self.source
        return Asset, (self.digest, self.suffix, source)

    def file_name(self, stem: str) -> str:
        """Return a file name that differs whenever the content does: `stem`, the start of the hash, and the suffix."""
        return f"{stem}-{self.digest[:_HASH_DIGITS_IN_NAME]}{self.suffix}"

    def read(self) -> bytes:
        """Return the content.

        Raises:
            UsageError: If the asset's file has been changed or removed.
        """
        if isinstance(self.source, Path):
            self._check_unchanged(self.source)
            return self.source.read_bytes()
        return self.source()

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Provide the content as a file for the length of the block. The file may be a temporary one.

        Raises:
            UsageError: If the asset's file has been changed or removed.
        """
        if isinstance(self.source, Path):
            self._check_unchanged(self.source)
            yield self.source
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.file_name("asset"))
            path.write_bytes(self.read())
            yield path

    def _check_unchanged(self, path: Path) -> None:
        if not path.is_file() or sha256_of(path) != self.digest:
            raise UsageError(f"{path} was changed or removed while it was in use. Restore it, and run this again.")
