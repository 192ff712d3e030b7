"""The registered tasks, and the decorator that registers one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

from manipkit.registry.specs import RateAwareSpec
from manipkit.runtime.errors import UsageError, check_count

_TABLETOP_ENVS = ("manipkit.envs.tabletop:TabletopEnv", "manipkit.envs.tabletop:TabletopVectorEnv")
_PLAIN_ENVS = ("manipkit.envs.single:TaskEnv", "manipkit.envs.vector:TaskVectorEnv")

DEFAULT_FPS = 20
"""The number of actions in a second that Gymnasium's registry assumes of a task that states no rate."""
MIN_ARM_FPS = 5
MAX_ARM_FPS = 100
MAX_FPS = 1000
ROBOT_NAMES = ("so101", "panda", "ur5e", "so101-dual")
"""The robots that come with manipkit. They are named here so that listing them needs none of their models."""
_TWO_ARMED_ROBOT_NAMES = ("so101-dual",)
ALL_TASKS = "all"
"""The word that stands for every arm task where a command takes several."""
MAX_EPISODE_STEPS = 10_000
"""The longest horizon. LeRobot's float32 timestamps leave LeRobot's tolerance not far beyond this many steps."""

TaskClass = TypeVar("TaskClass", bound=type)


@dataclass(frozen=True)
class Entry:
    """What is known of a task before the task's code is imported."""

    name: str
    """What commands call the task."""
    summary: str
    envs: dict[str, str | type]
    """The task's Gymnasium ids, each with a class or that class's `module:name`. Commands use the first."""
    max_episode_steps: int
    """Gymnasium's time limit. Commands keep to the task's `horizon`."""
    expert: str | None = None
    """The `module:name` of an expert that is made from the task, in place of the task's own."""
    is_tabletop: bool = True
    """Whether the task is a `TabletopTask`, which needs MuJoCo."""
    two_arms: bool = False
    """Whether the task needs a robot with two arms."""

    @property
    def env_id(self) -> str:
        """The Gymnasium id that commands use."""
        return next(iter(self.envs))

    @property
    def older_env_ids(self) -> list[str]:
        """The earlier versions of `env_id`, oldest first. Each is the same task, with the defaults that it had."""
        return _older_versions(self.env_id, self.envs)

    @property
    def robots(self) -> tuple[str, ...]:
        """The names that the task's `robot` keyword takes. A task without an arm has none."""
        if self.two_arms:
            return _TWO_ARMED_ROBOT_NAMES
        return ROBOT_NAMES if self.is_tabletop else ()


@dataclass(frozen=True)
class Registration:
    """The arguments of `register`, and the decorator that `register` returns."""

    name: str
    seconds: float
    stated_fps: int | None
    env_id: str
    max_episode_steps: int | None
    tabletop: bool
    two_arms: bool

    @property
    def fps(self) -> int:
        """The number of actions in a second, as far as that is known without the task's robot."""
        return self.stated_fps or DEFAULT_FPS

    @property
    def horizon(self) -> int:
        """The number of steps that an episode may take."""
        return round(self.seconds * self.fps)

    def entry(self, task_class: str | type, docstring: str | None) -> Entry:
        """Describe the decorated class, which is given as a class or as `module:name`."""
        first_paragraph, _, _ = (docstring or "").strip().partition("\n\n")
        summary = " ".join(first_paragraph.split())
        time_limit = self.max_episode_steps or self.horizon
        envs = {self.env_id: task_class}
        return Entry(self.name, summary, envs, time_limit, is_tabletop=self.tabletop, two_arms=self.two_arms)

    def __call__(self, task_class: TaskClass) -> TaskClass:
        """Set the class's rate and horizon, and register the class under the task's name."""
        fps = self.stated_fps if self.tabletop else self.fps  # A tabletop task that states no rate has its robot's.
        for attribute, value in {"fps": fps, "horizon": self.horizon}.items():
            if attribute in vars(task_class):
                raise UsageError(
                    f"{task_class.__name__} sets {attribute}, or is registered twice. Give seconds and fps to one "
                    "`register`, and make a subclass for each further env."
                )
            setattr(task_class, attribute, value)
        add_entry(self.entry(task_class, task_class.__doc__))
        return task_class


def register(
    name: str,
    *,
    seconds: float,
    fps: int | None = None,
    env_id: str | None = None,
    max_episode_steps: int | None = None,
    tabletop: bool = True,
    two_arms: bool = False,
) -> Registration:
    """Make a task's class known to Gymnasium and to every command. Use this as a decorator.

    The class's docstring becomes the task's summary. `import manipkit` reads these arguments from the source of a
    package's task without running that source, so write them as literals.

    Args:
        name: What commands call the task, such as `cube-in-bowl`.
        seconds: How long an episode may last.
        fps: The number of actions in a second with the task's default robot. By default that is the robot's own rate.
        env_id: The Gymnasium id, by default such as `manipkit/CubeInBowl-v0`. A second class with the same name and
            another id is one more env of the same task. If that id is a lower version of the first, its class should
            differ only in the defaults of its settings, which older datasets and checkpoints then keep.
        max_episode_steps: Gymnasium's time limit, if it is to differ from `seconds`.
        tabletop: Whether the class is a `TabletopTask`.
        two_arms: Whether the task needs two arms, so that only robots with two are listed for it.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise UsageError(f'A task\'s name is letters, digits, - and _, as in @register("cube-in-bowl"), not {name!r}.')
    if name == ALL_TASKS:
        raise UsageError(f"A task cannot be named {ALL_TASKS}, which commands take to mean every task.")
    if fps is not None:
        lowest, highest = (MIN_ARM_FPS, MAX_ARM_FPS) if tabletop else (1, MAX_FPS)
        check_count(f"The fps of {name}", fps, lowest, highest)
    if not isinstance(seconds, int | float) or not 1 <= seconds * (fps or DEFAULT_FPS) <= MAX_EPISODE_STEPS:
        raise UsageError(f"The seconds of {name} must make 1 to {MAX_EPISODE_STEPS:,} steps, and {seconds!r} do not.")
    if max_episode_steps is not None:
        check_count(f"The max_episode_steps of {name}", max_episode_steps, 1, MAX_EPISODE_STEPS)
    if env_id is None:
        words = re.split(r"[-_]", name)
        env_id = f"manipkit/{''.join(word[:1].upper() + word[1:] for word in words)}-v0"
    return Registration(
        name=name,
        seconds=seconds,
        stated_fps=fps,
        env_id=env_id,
        max_episode_steps=max_episode_steps,
        tabletop=tabletop,
        two_arms=two_arms,
    )


_entries: dict[str, Entry] = {}


def list_tasks() -> list[Entry]:
    """List every task, with a summary, Gymnasium ids and robots."""
    return list(_entries.values())


def add_entry(entry: Entry) -> None:
    """Add a task, or more envs of a task, and tell Gymnasium of them.

    A class may be registered again: that happens when a task that was found in its source is imported, and when a
    notebook's cell is run again.

    Raises:
        UsageError: The name or an id belongs to another class.
    """
    for env_id in entry.envs:
        try:
            parse_env_id(env_id)
        except gym.error.Error:
            raise UsageError(f"The env id {env_id!r} is not of the form namespace/Name-v0.") from None
        is_ours = any(env_id in other.envs for other in _entries.values())
        if env_id in gym.registry and not is_ours:
            raise UsageError(f"Gymnasium has another env with the id {env_id}. Give the task an id of its own.")
    for other in _entries.values():
        if _clashes(entry, other):
            raise UsageError(f"The name {entry.name}, or one of its env ids, is taken by the task {other.name}.")

    known = _entries.get(entry.name, entry)
    first_env_source = entry if entry.env_id == known.env_id else known
    _entries[entry.name] = replace(first_env_source, envs=known.envs | entry.envs)
    single_env, vector_env = _TABLETOP_ENVS if entry.is_tabletop else _PLAIN_ENVS
    for env_id in entry.envs:
        gym.registry.pop(env_id, None)  # Gymnasium would warn if it were overridden.
        gym.register(
            env_id,
            entry_point=single_env,
            vector_entry_point=vector_env,
            max_episode_steps=entry.max_episode_steps,
            kwargs={"env_id": env_id},
        )
        if entry.is_tabletop:
            gym.registry[env_id] = RateAwareSpec.copy_of(gym.registry[env_id])
    _keep_older_versions_current(_entries[entry.name])


def _older_versions(env_id: str, candidates: Iterable[str]) -> list[str]:
    namespace, name, version = parse_env_id(env_id)
    older = {}
    for candidate in candidates:
        other_namespace, other_name, other_version = parse_env_id(candidate)
        if (other_namespace, other_name) == (namespace, name) and (other_version or 0) < (version or 0):
            older[other_version or 0] = candidate
    return [older[number] for number in sorted(older)]


def _keep_older_versions_current(entry: Entry) -> None:
    """Keep `gym.make` from warning that an older id is out of date, since that id is still supported.

    The warning would stop a working program that treats warnings as errors, and such a program overrides any filter of
    ours. Gymnasium looks for newer versions among the specs of one name, so each newer spec gets a name of its own.
    """
    for env_id in entry.envs:
        if _older_versions(env_id, entry.envs):
            _, name, version = parse_env_id(env_id)
            gym.registry[env_id].name = f"{name}-v{version}"


def _clashes(entry: Entry, other: Entry) -> bool:
    shared_ids = entry.envs.keys() & other.envs.keys()
    if entry.name != other.name:
        return bool(shared_ids)
    module, name = _module_and_name(entry.envs[entry.env_id])
    other_module, other_name = _module_and_name(other.envs.get(entry.env_id, other.envs[other.env_id]))
    # A file that is run as a script is a second module with the same classes, and a spawned worker a third.
    is_same_file = module == other_module or bool({module, other_module} & {"__main__", "__mp_main__"})
    is_other_class_for_same_id = bool(shared_ids) and name != other_name
    is_ours = other_module.startswith("manipkit.")
    return not is_same_file or is_other_class_for_same_id or (is_ours and module != other_module)


def _module_and_name(task_class: str | type) -> tuple[str, str]:
    if isinstance(task_class, str):
        module, _, name = task_class.partition(":")
        return module, name
    return task_class.__module__, task_class.__name__
