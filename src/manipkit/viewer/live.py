"""A policy at work."""

from typing import Any, get_args

import numpy as np

from manipkit.policies.player import Player
from manipkit.viewer.monitor import Monitor
from manipkit.viewer.page import Page

_LINGER_S = 1  # A solved episode stays on show this long.


class Live:
    def __init__(self, page: Page, player: Player) -> None:
        self._page, self._task, self._horizon, self._policy = page, player.task, player.horizon, player.policy()
        self.fps, self._monitor, gui = player.task.fps, Monitor(page, player.task), page.gui
        self._is_playing = True
        page.buttons(player.policy_name, ("Play", "Pause", "Step", "Reset"), self._press)
        self._seed = gui.add_number("Seed", 0, min=0, max=2**53 - 1, step=1)
        page.when(self._seed.on_update, lambda _: self._reset())
        self._goes_on = gui.add_checkbox("Next when done", True)
        for key in self._task.tunable:
            self._add_setting(key)
        self._monitor.stage.add_goal_controls(self._goal_moved)
        self._monitor.add_figures()
        self._reset()

    def tick(self) -> None:
        if not self._is_playing or not self._page.is_watched:
            self._monitor.rest()
            return
        is_over = self._monitor.steps >= self._horizon or self._monitor.is_aborted
        if self._goes_on.value and (is_over or self._solved_steps > _LINGER_S * self.fps):
            self._seed.value += 1
            self._reset()
        else:
            self._step()

    def _add_setting(self, key: str) -> None:
        gui, settings = self._page.gui, self._task.settings
        control: Any
        if key == "dr_scale":
            control = gui.add_slider("Randomisation", 0.0, 1.0, 0.05, float(getattr(settings, key)))
        elif choices := get_args(type(settings).model_fields[key].annotation):
            control = gui.add_dropdown(f"Goal {key}", choices, initial_value=getattr(settings, key))
        else:
            return

        def change(_: Any) -> None:
            if key == "dr_scale":
                control.value = min(max(control.value, 0.0), 1.0)  # A slider's ends do not bind what is typed.
            self._task.tune(**{key: control.value})
            self._reset()

        self._page.when(control.on_update, change)

    def _press(self, button: str) -> None:
        if button == "Reset":
            self._reset()
            return
        self._is_playing = button == "Play"
        if button == "Step":
            self._step()

    def _reset(self) -> None:
        self._monitor.reset(max(int(self._seed.value), 0))
        self._policy.reset(np.ones(1, bool))
        self._solved_steps = 0

    def _step(self) -> None:
        monitor = self._monitor
        monitor.step(self._policy.act(self._policy.see(self._task, monitor.world.state)))
        self._solved_steps = (self._solved_steps + 1) * monitor.is_solved

    def _goal_moved(self) -> None:
        """Whoever moves the goal wants to see what follows, and not the next seed."""
        self._goes_on.value = False
        self._monitor.show()
