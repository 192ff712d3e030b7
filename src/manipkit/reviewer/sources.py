"""The `sources` check: whether a real robot could have each observation, going by the source that the env declares.

An env declares its sources in `observation_sources`, which maps each observation key to a few words, such as "joint
encoders". `_read_declared_sources` is the only reader of that attribute, and `classify_source` the only interpreter of
the words. Everything else goes by `SourceCategory`.
"""

import enum
import re
from collections.abc import Mapping
from typing import NamedTuple

import gymnasium as gym

from manipkit.reviewer.snapshots import flatten
from manipkit.reviewer.subject import SkipCheck, Subject


class SourceCategory(enum.Enum):
    """What a declared source says about whether a real robot could have the observation."""

    REAL = enum.auto()
    """A sensor, a command or a controller that a real robot has."""
    FORCE = enum.auto()
    """A force, torque or tactile sensor. It is real, and may feel the mass and friction of what it touches."""
    PRIVILEGED = enum.auto()
    """Declared as privileged: meant for teachers and critics, and allowed to leak."""
    UNREAL = enum.auto()
    """The simulator's state, not declared as privileged."""
    UNFAMILIAR = enum.auto()
    """Words that the reviewer does not recognise."""
    MISSING = enum.auto()
    """No source is declared."""


class ObservationSource(NamedTuple):
    """The source of one observation key."""

    category: SourceCategory
    description: str
    """The env's own words, which are empty if it declares no source."""


_FINDING_CODES = {
    SourceCategory.PRIVILEGED: "sources-privileged",
    SourceCategory.UNREAL: "sources-unreal",
    SourceCategory.UNFAMILIAR: "sources-unfamiliar",
    SourceCategory.MISSING: "sources-missing",
}
_EXPECTED_SOURCES = "encoders, forward kinematics, a camera, a tracker, a force sensor or the task command"

# The patterns match lower-case text in which hyphens and underscores have become spaces.
_PRIVILEGED_PREFIX = "privileged:"
_START_OF_ASIDE = re.compile(r"[(,;]")
_NEGATED_CLAUSE = re.compile(r"\b(not|no|never|without)\b[^,;:()]*")
_GROUND_TRUTH = re.compile(
    r"\b(sim(ulat\w+)?|engine|mujoco|physics|true|internal)('s)? (internal )?state|ground truth|oracle"
)
_SIMULATOR = re.compile(r"simulat|\bsim\b|mujoco|\bmj ?(data|model)|physics|engine|privileged|cheat")
_FORCE_SENSOR = re.compile(
    r"(force|torque|pressure|touch|contact)\b.{0,12}(sens|transducer)"
    r"|(?<!\d )\bf/?t\b"  # "F/T" or "FT", but not the feet of "6 ft".
    r"|force.torque|tactile|load cell"
)
_REAL_SOURCE = re.compile(
    r"encoder|kinematic|\bfk\b|camera|\bvision|lidar|track|motion capture|mocap|marker|fiducial"
    r"|\bimu\b|gyro|accelerometer|propriocept|tachometer|resolver"
    r"|command|task (goal|spec)|controller|(last|previous|own) action|calibrat|clock|timer"
)


def check_sources(subject: Subject) -> None:
    """Report each observation key whose declared source is not one that a real robot has."""
    sources = classify_observations(subject.env)
    if sources is None:
        raise SkipCheck("the env has no observation_sources")
    for key, source in sources.items():
        if source.category in _FINDING_CODES:
            found = repr(source.description) if source.description else "no source"
            subject.findings.add(_FINDING_CODES[source.category], found, _EXPECTED_SOURCES, feature=key)


def classify_observations(env: gym.Env) -> dict[str, ObservationSource] | None:
    """Return the source of each flattened observation key, or None if the env has no `observation_sources`.

    If a wrapper has merged or renamed keys, and declares no source for a new one, the keys inside that wrapper are
    returned instead.
    """
    declared = _read_declared_sources(env)
    if declared is None:
        return None

    descriptions = _describe_keys(env, declared)
    while isinstance(env, gym.Wrapper):
        env = env.env
        inner_descriptions = _describe_keys(env, declared)
        removed_keys = inner_descriptions.keys() - descriptions.keys()
        added_keys = descriptions.keys() - inner_descriptions.keys()
        if removed_keys and not all(descriptions[key] for key in added_keys):
            descriptions = inner_descriptions

    return {key: ObservationSource(classify_source(text), text) for key, text in descriptions.items()}


def classify_source(description: str) -> SourceCategory:
    """Classify a source by the words that describe it, such as "a wrist camera" or "privileged: the true mass"."""
    text = re.sub(r"[-_\s]+", " ", description.lower()).strip()
    if not text:
        return SourceCategory.MISSING
    if text.startswith(_PRIVILEGED_PREFIX):
        return SourceCategory.PRIVILEGED

    # In "a camera, not ground truth", only the camera counts.
    text = _NEGATED_CLAUSE.sub("", text)
    if _GROUND_TRUTH.search(text):
        return SourceCategory.UNREAL
    if _FORCE_SENSOR.search(text):
        return SourceCategory.FORCE

    if _REAL_SOURCE.search(text):
        # A "simulated camera" is still a camera. But in "the simulator (mocap body)", the device is only an aside.
        main_clause = _START_OF_ASIDE.split(text)[0]
        if _SIMULATOR.search(main_clause) and not _REAL_SOURCE.search(main_clause):
            return SourceCategory.UNFAMILIAR
        return SourceCategory.REAL
    if _SIMULATOR.search(text):
        return SourceCategory.UNREAL
    return SourceCategory.UNFAMILIAR


def _read_declared_sources(env: gym.Env) -> dict[str, object] | None:
    """Read `observation_sources` with its keys flattened, or return None if the env has no such attribute."""
    try:
        declared = env.get_wrapper_attr("observation_sources")
    except AttributeError:
        return None
    if not isinstance(declared, Mapping):
        return {}
    return dict(flatten(declared))


def _describe_keys(env: gym.Env, declared: Mapping[str, object]) -> dict[str, str]:
    return {key: _describe_key(key, declared) for key, _ in flatten(env.observation_space)}


def _describe_key(key: str, declared: Mapping[str, object]) -> str:
    """Return the source that is declared for a key, or else for its nearest parent, or else an empty string."""
    while not declared.get(key):
        if "/" not in key:
            return ""
        key, _, _ = key.rpartition("/")
    return str(declared[key])
