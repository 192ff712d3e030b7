"""Checks the options that change an output's features or form, which `convert` and `merge` share."""

import re
from collections.abc import Iterable, Mapping, Sequence

from manipkit.datasets.language import LANGUAGE_DTYPE
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.runtime.errors import UsageError, unknown_name_error

VERSIONS = ("v2.1", "v3.0")
CODECS = ("h264", "av1", "hevc")
# A camera's name is also that of a folder, and LeRobot separates the parts of a column's name with slashes.
_FEATURE_NAME = re.compile(r"\w[\w.-]{0,199}")


def check_form(version: str | None, codec: str | None) -> None:
    """Refuse a version or a codec that cannot be written. None leaves either as it is."""
    if version not in (None, *VERSIONS):
        raise unknown_name_error("version", version, VERSIONS)
    if codec not in (None, *CODECS):
        raise unknown_name_error("codec", codec, CODECS)


def features_to_drop(datasets: Sequence[Dataset], named: Iterable[str], version: str) -> frozenset[str]:
    """Give the features that the user named, and those that this version has no way to store."""
    features = {name: feature for dataset in datasets for name, feature in dataset.info.features.items()}
    dropped = set(named)
    _require_own_features(dropped, features)
    if version != "v3.0":
        dropped.update(name for name, feature in features.items() if feature.dtype == LANGUAGE_DTYPE)
    return frozenset(dropped)


def check_new_names(dataset: Dataset, new_names: Mapping[str, str], dropped: frozenset[str]) -> None:
    """Refuse to rename a feature that the dataset lacks, or to a name that is unusable or taken."""
    kept = [name for name in dataset.info.features if name not in dropped]
    conflicts = dropped.intersection(new_names)
    if conflicts:
        raise UsageError(f"{min(conflicts)} is left out, so it cannot be renamed.")
    _require_own_features(new_names, kept)
    result = [new_names.get(name, name) for name in kept]
    for name in new_names.values():
        if not _FEATURE_NAME.fullmatch(name):
            raise UsageError(f"{name[:80]!r} cannot name a feature. Use up to 200 letters, digits, dots, _ and -.")
        if result.count(name) > 1:
            raise UsageError(f"Two features would be named {name}. Rename or drop the other one too.")


def describe_dropped(dropped: frozenset[str]) -> list[str]:
    """Say in a sentence which features were left out, if any were."""
    return [f"Left out the features {', '.join(sorted(dropped))}."] if dropped else []


def _require_own_features(names: Iterable[str], features: Iterable[str]) -> None:
    known = [name for name in features if name not in BOOKKEEPING_COLUMNS]
    for name in names:
        if name in BOOKKEEPING_COLUMNS:
            raise UsageError(f"Every LeRobot dataset needs {name}, so it cannot be dropped or renamed.")
        if name not in known:
            raise unknown_name_error("feature", name, known)
