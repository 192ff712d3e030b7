"""A file that a setting names, as other processes and machines, datasets and checkpoints get it."""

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

_DIGITS_IN_A_NAME = 16

post = ContextVar[Callable[["Asset"], Fetch] | None]("post", default=None)
"""Set while jobs go to machines that cannot see this one's disk."""


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_named_by_content(path: Path) -> bool:
    """Whether the file is there under a name that `Asset.name` gave to this very content."""
    return path.is_file() and sha256_of(path)[:_DIGITS_IN_A_NAME] in path.name


@dataclass(frozen=True)
class Asset:
    """It is known by its content, which a pickle of it only points to."""

    digest: str
    suffix: str
    source: Path | Fetch = field(compare=False)

    @classmethod
    def of_file(cls, path: Path, suffix: str) -> Self:
        return cls(sha256_of(path), suffix, path)

    @classmethod
    def of_bytes(cls, content: bytes, suffix: str) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), suffix, content.__bytes__)

    def __reduce__(self) -> tuple[Any, ...]:
        send = post.get()
        return Asset, (self.digest, self.suffix, send(self) if send else self.source)

    def name(self, stem: str) -> str:
        """Give it a file name that tells one content from another."""
        return f"{stem}-{self.digest[:_DIGITS_IN_A_NAME]}{self.suffix}"

    def read(self) -> bytes:
        return self._unchanged(self.source).read_bytes() if isinstance(self.source, Path) else self.source()

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        if isinstance(self.source, Path):
            yield self._unchanged(self.source)
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name("parcel"))
            path.write_bytes(self.read())
            yield path

    def _unchanged(self, path: Path) -> Path:
        if not path.is_file() or sha256_of(path) != self.digest:
            raise UsageError(f"{path} was changed or removed while it was in use. Restore it, and run this again.")
        return path
