"""What a check found, gathered so that one cause gives one finding."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from manipkit.runtime.errors import UsageError

Severity = Literal["error", "warning", "note"]

EXAMPLES = 5
_LONGEST_TEXT = 300


class Code(NamedTuple):
    severity: Severity
    meaning: str
    mend: str


@dataclass
class Fault(Exception):  # noqa: N818
    """One sighting. It is raised where it stops the work, and otherwise added to `Findings`."""

    code: str
    found: object
    expected: object
    file: str | None = None
    episode: int | None = None
    frame: int | None = None
    feature: str | None = None
    count: int = 1
    episodes: Iterable[int] = ()
    """All that it touches, if there are more than `episode`."""

    def __str__(self) -> str:
        parts = {"": self.feature, "episode ": self.episode, "frame ": self.frame, "in ": self.file}
        place = ", ".join(f"{label}{_text(value)}" for label, value in parts.items() if value is not None)
        return f"Found {_text(self.found)}, expected {_text(self.expected)}{f' ({place})' if place else ''}."

    def example(self) -> dict[str, Any]:
        episode, frame = (None if number is None else int(number) for number in (self.episode, self.frame))
        place = {"file": self.file, "episode": episode, "frame": frame, "feature": self.feature}
        return place | {"found": _text(self.found), "expected": _text(self.expected)}


@dataclass
class Finding:
    code: str
    examples: list[Fault] = field(default_factory=list)
    count: int = 0
    episodes: set[int] = field(default_factory=set)


class Findings:
    """Faults with the same code and feature make one finding. It also notes what was checked, and what was not."""

    def __init__(self, codes: Mapping[str, Code]) -> None:
        self._codes = codes
        self._found: dict[tuple[str, str | None], Finding] = {}
        self.checked: list[str] = []
        self.skipped: dict[str, str] = {}
        self.established: dict[str, Any] = {}
        """What a check has to say beside its faults, as further keys of the report."""

    def add(self, code: str, found: object, expected: object, **place: Any) -> None:
        self.take(Fault(code, found, expected, **place))

    def take(self, fault: Fault) -> None:
        finding = self._found.setdefault((fault.code, fault.feature), Finding(fault.code))
        # Several checks may come upon the same damaged file.
        if any(fault.example() == seen.example() for seen in finding.examples):
            return
        finding.examples += [fault][: EXAMPLES - len(finding.examples)]
        finding.count += int(fault.count)
        finding.episodes.update(map(int, fault.episodes), [] if fault.episode is None else [int(fault.episode)])

    @contextlib.contextmanager
    def catching(self, **place: Any) -> Iterator[None]:
        """A fault raised in the block ends it, and is added."""
        try:
            yield
        except Fault as fault:
            vars(fault).update(place)
            self.take(fault)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._found.values())

    def has(self, *codes: str, feature: str | None = None) -> bool:
        return any(code in codes and feature in (None, name) for code, name in self._found)

    def report(self, strict: bool = False) -> dict[str, Any]:
        rows = sorted(map(self._row, self), key=lambda row: get_args(Severity).index(row["severity"]))
        failing = ("error", "warning") if strict else ("error",)
        return {
            "ok": not any(row["severity"] in failing for row in rows),
            "findings": rows,
            "checked": self.checked,
            "skipped": [{"check": check, "reason": reason} for check, reason in self.skipped.items()],
            **self.established,
        }

    def _row(self, finding: Finding) -> dict[str, Any]:
        code, first = self._codes[finding.code], finding.examples[0]
        return {
            "code": finding.code,
            "severity": code.severity,
            "message": f"{code.meaning} {first}",
            **first.example(),
            "mend": code.mend,
            "count": finding.count,
            "examples": [fault.example() for fault in finding.examples],
        }


class Refusal(Findings):
    """For those who need a dataset whole: the first fault is an error."""

    def __init__(self, subject: object) -> None:
        super().__init__({})
        self._subject = subject

    def take(self, fault: Fault) -> None:
        raise unreadable(self._subject, fault) from None


def unreadable(subject: object, fault: Fault) -> UsageError:
    return UsageError(f"Cannot read {subject}. {fault} `manipkit validate` tells more.")


def _text(value: object) -> str:
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
