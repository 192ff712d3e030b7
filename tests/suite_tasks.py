"""Small tasks of the suite's kind, whose episodes take a second or so."""

import contextlib

import numpy as np

import manipkit
from manipkit import Ball, Box, Outcome, Pick, SuiteSettings, SuiteTask, UsageError, scatter
from tests.authoring.tasks import restored_registry


class Touch(SuiteTask):
    """Bring the open gripper near a cube. Nearly every episode has an instruction of its own."""

    def build(self, scene):
        self.thing = scene.add(Box(0.03, name="cube"))
        scene.variable("serial", np.int64)

    def reset(self, setup, rng):
        scatter(setup, self.scene.objects, self.robot.workspace, rng, gap=0.02)
        setup["serial"] = rng.stream("serial").integers(10_000)

    def instruction(self, setup):
        return f"Touch the {self.thing.name}, in wording {setup['serial']}."

    def evaluate(self, state):
        distances = np.linalg.norm(self.arm.grasp_position(state) - self.thing.position(state), axis=1)
        is_open = self.arm.gripper.width(state) > 0.02
        metrics = {f"{self.thing.name}_distance": distances}
        return Outcome(success=(distances < 0.05) & is_open, metrics=metrics)

    def expert(self):
        return Pick(self.arm, self.thing)


class NudgeSettings(SuiteSettings):
    balls: int = 2


class Nudge(Touch):
    """Bring the open gripper near a ball. Its states and its settings differ from those of `Touch`."""

    settings_type = NudgeSettings

    def build(self, scene):
        self.thing, *_ = [scene.add(Ball(0.015, name=f"ball{number}")) for number in range(self.settings.balls)]
        scene.variable("serial", np.int64)


class Clap(Touch):
    """A task that needs two arms."""

    robot = manipkit.SO101_DUAL

    def build(self, scene):
        if len(self.robot.arms) < 2:
            raise UsageError("Clapping needs a robot with two arms.")
        super().build(scene)


@contextlib.contextmanager
def small_tasks():
    """Register `touch`, `nudge` and `clap` for the length of a block."""
    with restored_registry():
        for name, task_class in {"touch": Touch, "nudge": Nudge, "clap": Clap}.items():
            # Registering sets a class's rate, so each block registers a subclass, which workers can find by its name.
            registered = type(f"Registered{task_class.__name__}", (task_class,), {"__module__": __name__})
            globals()[registered.__name__] = registered
            manipkit.register(name, seconds=8)(registered)
        yield
