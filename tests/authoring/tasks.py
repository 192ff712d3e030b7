"""Small tasks that are written as an author would write them, and ways to register and play them."""

import contextlib
import importlib.util
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

import manipkit
from manipkit import UR5E, Bowl, Box, Outcome, Pick, Place, Retreat, Sequence, TabletopTask, inside, scatter
from manipkit.registry import entries

EXAMPLE = Path(__file__).parents[2] / "examples/cube_in_bowl"
EXAMPLE_ID = "manipkit/CubeInBowl-v0"
TRIAL = "trial"
TRIAL_ID = "manipkit/Trial-v0"
TABLE_HEIGHT = 0.72
TWO_ARMS = replace(UR5E, arms={"left": (0.0, 0.25, 0.0), "right": (0.0, -0.25, 0.0)})


class OneCube(TabletopTask):
    """Put the cube in the bowl. Tests subclass it, and change the hooks that they are about."""

    def build(self, scene):
        self.cube = scene.add(Box())
        self.bowl = scene.add(Bowl())

    def reset(self, setup, rng):
        scatter(setup, [self.bowl, self.cube], self.robot.workspace, rng, gap=0.04)

    def instruction(self, setup):
        return "Put the cube in the bowl."

    def evaluate(self, state):
        return Outcome(success=inside(state, self.cube, self.bowl))

    def expert(self):
        return Sequence(Pick(self.arm, self.cube), Place(self.arm, self.cube, into=self.bowl), Retreat(self.arm))


def scene_of(*things):
    """Make the class of a task that scatters these objects, keeps them as `things`, and never succeeds."""

    class Things(TabletopTask):
        def build(self, scene):
            self.things = [scene.add(thing) for thing in things]

        def reset(self, setup, rng):
            scatter(setup, self.things, self.robot.workspace, rng, gap=0.04)

        def instruction(self, setup):
            return "Do nothing."

        def evaluate(self, state):
            return Outcome(success=np.zeros(len(state), bool))

    return Things


def register_trial(task_class, seconds=15):
    """Register a subclass, so that the class itself is left as it is."""
    manipkit.register(TRIAL, seconds=seconds)(type("Trial", (task_class,), {"__module__": __name__}))


def make_env(task_class, **settings):
    register_trial(task_class)
    return gym.make(TRIAL_ID, **settings).unwrapped


def play(world, policy, until, max_steps=300):
    """Step a batch until `until(state)` holds in every world at once, and return its last value."""
    for _ in range(max_steps):
        world.step(policy.act(world.state))
        if until(world.state).all():
            break
    return until(world.state)


@contextlib.contextmanager
def restored_registry():
    """Undo all that is registered meanwhile, with manipkit and with Gymnasium."""
    saved = [(registry, dict(registry)) for registry in (entries._entries, gym.registry)]
    try:
        yield
    finally:
        for registry, content in saved:
            registry.clear()
            registry.update(content)


@contextlib.contextmanager
def imported(path):
    """Import a file as a module, and forget the module and its tasks afterwards."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        with restored_registry():
            # The loader's own `exec_module` would leave bytecode beside the file.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
            yield module
    finally:
        del sys.modules[spec.name]


@contextlib.contextmanager
def imported_example():
    with imported(EXAMPLE / "cube_in_bowl.py") as module:
        yield module.CubeInBowl
