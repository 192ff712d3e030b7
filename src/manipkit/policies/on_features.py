"""Runs, in a task, a policy that takes a dataset's features and gives that dataset's actions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from manipkit.datasets.form import Source
from manipkit.policies.learned.contract import Contract
from manipkit.policies.origin import Origin
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.schema.sizes import Size
from manipkit.storage.dataset_view import DatasetView, own_sources
from manipkit.tasks import catalog
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy
from manipkit.world.task import Task

_CAMERA_PREFIX = "observation.images."
_SCENE_STATE = "observation.environment_state"
_ACTION = "action"
_FIX = "Give --like with the dataset that it was trained on, or that dataset's settings with --set."


class Features(NamedTuple):
    """What a policy takes and gives."""

    vectors: Mapping[str, tuple[int, ...]]
    """The shape of each vector."""
    images: Mapping[str, Size]
    action_shape: tuple[int, ...]

    @classmethod
    def of(cls, contract: Contract) -> "Features":
        """Describe one of manipkit's own policies that learned from a dataset's rows."""
        shapes = {name: spec.shape for name, spec in contract.observation.items()}
        images = {name: Size(*shapes.pop(name)[1::-1]) for name in contract.images}
        return cls(shapes, images, contract.action.shape)

    def images_in(self, origin: Origin) -> Mapping[str, Size]:
        """Give the images that the policy was trained on, as far as its dataset tells.

        A policy may declare more cameras than its dataset has, and may resize the images of those that it has.
        """
        in_dataset = {name: origin.image_sizes[name] for name in self.images if name in origin.image_sizes}
        return in_dataset or self.images


class OnFeatures(Policy):
    """Shows a policy each state as its dataset would have stored it, and converts its actions to the task's.

    Attributes:
        blank_cameras: Whether the images are made black, to show that the policy depends on them.
    """

    def __init__(self, policy: Policy, name: str, features: Features, origin: Origin, task: Task) -> None:
        """Check that the task can give the policy its features.

        Raises:
            UsageError: If the task lacks a feature, or has it in another shape, or runs at another rate.
        """
        self._policy = policy
        self.blank_cameras = False
        sources = origin.sources or own_sources(task.observer)
        self._action = next((source for source in sources.values() if source.name == _ACTION), Source(name=_ACTION))

        sizes = features.images_in(origin)
        needed = [*features.vectors, *sizes]
        self.has_cameras = bool(sizes)
        self._view = DatasetView(task.observer, {name: sources[name] for name in needed if name in sources}, sizes)

        shown = self._view.signals
        problems = [
            f"needs {name}, and the task gives only {', '.join(sources)}" for name in needed if name not in shown
        ]
        problems += [
            f"takes {name} of shape {shape}, and the task's has {shown[name].shape}"
            for name, shape in features.vectors.items()
            if name in shown and shown[name].shape != shape
        ]
        if features.action_shape != task.dynamics.action.shape:
            problems.append(
                f"gives actions of shape {features.action_shape}, and the task's have {task.dynamics.action.shape}"
            )
        if origin.fps and task.fps and origin.fps != task.fps:
            problems.append(f"acts {origin.fps:g} times a second, and the task runs at {task.fps} Hz")
        if problems:
            raise UsageError(f"The policy {name} does not fit the task: it {problems[0]}. {_FIX}")

    def images(self, observer: Observer, state: np.ndarray) -> Arrays:
        """Draw the images that the policy takes, as the cameras show them."""
        return self._view.images(observer, state)

    def see(self, observer: Observer, state: np.ndarray) -> Arrays:
        """Give the policy's features."""
        observation = self._view.observe(observer, state)
        if self.blank_cameras:
            return {name: values * 0 if values.ndim == 4 else values for name, values in observation.items()}
        return observation

    def reset(self, mask: np.ndarray) -> None:
        """Pass this on to the policy."""
        self._policy.reset(mask)

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Pass this on to the policy."""
        self._policy.begin(seeds, instructions)

    def finish(self, worlds: Sequence[int]) -> None:
        """Pass this on to the policy."""
        self._policy.finish(worlds)

    def act(self, observation: Any) -> np.ndarray:
        """Give the policy's actions in the task's order and units."""
        return self._action.from_feature(self._policy.act(observation))


def task_for_features(entry: Entry, name: str, features: Features, origin: Origin, settings: Mapping[str, Any]) -> Task:
    """Build a task with these settings, and with the cameras and the vectors that the policy of this name takes."""
    needs: dict[str, Any] = {}
    if entry.is_tabletop and origin.sources is None:
        needs["cameras"] = [feature.removeprefix(_CAMERA_PREFIX) for feature in features.images_in(origin)] or None
        if _SCENE_STATE in features.vectors:
            needs["object_poses"] = True
    task = catalog.make_task(entry.env_id, settings)
    if {*features.vectors, *features.images} <= own_sources(task.observer).keys() or needs.keys() <= settings.keys():
        return task
    try:
        return catalog.make_task(entry.env_id, {**needs, **settings})
    except UsageError as error:
        raise UsageError(f"The policy {name} takes {', '.join(features.images)}. {error} {_FIX}") from None
