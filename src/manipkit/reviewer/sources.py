"""Whether a real robot could have each observation, going by what the env says of it."""

import re
from collections.abc import Mapping
from typing import Literal

import gymnasium as gym

from manipkit.reviewer.subject import Skip, Subject
from manipkit.reviewer.values import leaves

Kind = Literal["missing", "privileged", "unreal", "force", "real", "unfamiliar"]

_ASIDE = re.compile(r"[(,;]")
_DENIAL = re.compile(r"\b(not|no|never|without)\b[^,;:()]*")
_NO_SENSOR = re.compile(
    r"\b(sim(ulat\w+)?|engine|mujoco|physics|true|internal)('s)? (internal )?state|ground truth|oracle"
)
_SIMULATOR = re.compile(r"simulat|\bsim\b|mujoco|\bmj ?(data|model)|physics|engine|privileged|cheat")
_FORCE = re.compile(
    r"(force|torque|pressure|touch|contact)\b.{0,12}(sens|transducer)|(?<!\d )\bf/?t\b|force.torque|tactile|load cell"
)
_REAL = re.compile(
    r"encoder|kinematic|\bfk\b|camera|\bvision|lidar|track|motion capture|mocap|marker|fiducial"
    r"|\bimu\b|gyro|accelerometer|propriocept|tachometer|resolver"
    r"|command|task (goal|spec)|controller|(last|previous|own) action|calibrat|clock|timer"
)


def kinds_of(env: gym.Env) -> dict[str, tuple[Kind, str]] | None:
    """Each observation key's kind of source, and the env's words for it. A parent key speaks for those under it."""
    try:
        declared = env.get_wrapper_attr("observation_sources")
    except AttributeError:
        return None
    sources = dict(leaves(declared)) if isinstance(declared, Mapping) else {}

    def texts(layer: gym.Env) -> dict[str, str]:
        return {key: _source_of(key, sources) for key, _ in leaves(layer.observation_space)}

    shown = texts(env)
    while isinstance(env, gym.Wrapper):
        # Where a wrapper has merged or renamed keys, and says nothing of the new ones, the old ones are judged.
        inner = texts(env := env.env)
        if inner.keys() - shown.keys() and not all(shown[key] for key in shown.keys() - inner.keys()):
            shown = inner
    return {key: (_kind(text), text) for key, text in shown.items()}


def _source_of(key: str, sources: Mapping[str, object]) -> str:
    names = [key.rsplit("/", depth)[0] for depth in range(key.count("/") + 1)]
    return next((str(sources[name]) for name in names if sources.get(name)), "")


def check_sources(subject: Subject) -> None:
    kinds = kinds_of(subject.env)
    if kinds is None:
        raise Skip("the env has no observation_sources")
    for key, (kind, text) in kinds.items():
        if kind not in ("real", "force"):
            expected = "encoders, forward kinematics, a camera, a tracker, a force sensor or the task command"
            subject.findings.add(f"sources-{kind}", repr(text) if text else "none", expected, feature=key)


def _kind(source: str) -> Kind:
    words = re.sub(r"[-_\s]+", " ", source.lower()).strip()
    if not words:
        return "missing"
    if words.startswith("privileged:"):
        return "privileged"
    words = _DENIAL.sub("", words)
    if _NO_SENSOR.search(words):
        return "unreal"
    if _FORCE.search(words):
        return "force"
    # A "simulated camera" is still a camera. In "the simulator (mocap body)", the device is an aside.
    lead = _ASIDE.split(words)[0]
    if _REAL.search(words):
        return "unfamiliar" if _SIMULATOR.search(lead) and not _REAL.search(lead) else "real"
    return "unreal" if _SIMULATOR.search(words) else "unfamiliar"
