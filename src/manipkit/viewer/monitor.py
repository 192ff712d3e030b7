"""One world on show, with its scene, figures and cameras. Watching and teleoperation share it."""

import collections
import time

import numpy as np

from manipkit.viewer import markup
from manipkit.viewer.arm_stage import ArmStage
from manipkit.viewer.feeds import ArmFeeds, PlanarFeed, is_visual
from manipkit.viewer.page import Page
from manipkit.viewer.planar_stage import PlanarStage
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Task
from manipkit.world.world import World


class Monitor:
    def __init__(self, page: Page, task: Task) -> None:
        self._page, self._task, self.world = page, task, World(task, 1)
        self.stage = ArmStage(page, self.world, task) if isinstance(task, ArmTask) else PlanarStage(page, self.world)
        self._feeds: ArmFeeds | PlanarFeed | None = None
        self._step_times = collections.deque[float](maxlen=2 * task.fps)

    @property
    def steps(self) -> int:
        return int(self.world.steps[0])

    @property
    def is_solved(self) -> bool:
        return bool(self._task.solved(self.world.state)[0])

    @property
    def is_aborted(self) -> bool:
        return bool(self._task.aborted(self.world.state)[0])

    def add_figures(self) -> None:
        """Below the controls."""
        gui, task = self._page.gui, self._task
        if is_visual(task):
            with gui.add_folder("Cameras"):
                self._feeds = ArmFeeds(self._page, task) if isinstance(task, ArmTask) else PlanarFeed(self._page, task)
        with gui.add_folder("State and reward"):
            self._figures = gui.add_html("")

    def reset(self, seed: int) -> np.ndarray:
        """Returns the set-up."""
        (setup,) = self.world.reset_all([seed])
        self._seed = seed
        self.rest()
        self.stage.begin()
        self.show()
        return setup

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Take one step, and return the actions as they were obeyed, in the type that a dataset stores."""
        obeyed = self._task.obeyed(self.world.checked(actions)).astype(self._task.action.dtype)
        self.world.step(obeyed)
        self._step_times.append(time.monotonic())
        self.show()
        return obeyed

    def rest(self) -> None:
        """Time stands still, which is not to count as slowness."""
        self._step_times.clear()

    def show(self) -> None:
        task, state, times = self._task, self.world.state, self._step_times
        figures = {"seed": self._seed, "step": self.steps, "success": task.success(state)[0], "solved": self.is_solved}
        figures |= {"invalid": "the physics broke down"} if not task.valid(state)[0] else {}
        figures |= {name: values[0] for name, values in task.metrics(state).items()}
        figures |= {f"reward: {name}": values[0] for name, values in task.rewards(state).items()}
        pace = (len(times) - 1) / task.fps / (times[-1] - times[0]) if len(times) > task.fps else None
        figures["pace"] = f"{pace:.2f} of real time" if pace else "-"
        self._figures.content = markup.readout("figures", figures)
        if self._feeds:
            self._feeds.show(state)
        self.stage.show()
