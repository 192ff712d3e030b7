"""A person records takes."""

import time

import numpy as np

from manipkit.recording.teleoperated import Takes
from manipkit.runtime.provenance import commit
from manipkit.viewer import markup
from manipkit.viewer.monitor import Monitor
from manipkit.viewer.page import Page
from manipkit.world.episode import Episode
from manipkit.world.task import Task

_RELOAD_S = 3  # A page that is only being reloaded comes back within this time.


class Teleoperation:
    """A take runs from the first touch, and stops by itself when it is solved, too long, or no longer watched.

    A solved take is lost only by Discard. If the person leaves without choosing, it is kept.
    """

    _is_running: bool
    _states: list[np.ndarray]
    _actions: list[np.ndarray]

    def __init__(self, page: Page, task: Task, takes: Takes) -> None:
        self._page, self._takes, self._monitor, self.fps = page, takes, Monitor(page, task), task.fps
        page.gui.add_html(markup.plain(markup.parts.text("instruction", task.instruction)))
        self._status = page.gui.add_html("")
        self._monitor.stage.add_hand_controls(self._touched)
        self._buttons = [
            page.button("Keep", self._keep, color="green"),
            page.button("Discard", self._begin, color="red"),
        ]
        page.button("Pause", self._pause, color="gray")
        self._monitor.add_figures()
        self._last_watched = time.monotonic()
        self._begin()

    def tick(self) -> None:
        monitor = self._monitor
        self._takes.check()
        if self._page.is_watched:
            self._last_watched = time.monotonic()
        elif time.monotonic() - self._last_watched > _RELOAD_S:
            self.keep_if_solved()
        if self._is_running and self._page.is_watched:
            self._actions.append(monitor.step(monitor.stage.wanted_action())[0])
            self._states.append(monitor.world.state.copy())
            self._is_running = not self._ending()
        else:
            self._pause()
        doing = "Recording." if self._is_running else "Paused. Drag to go on." if self._actions else "Drag to begin."
        status = {"take": self._ending() or doing, "kept": self._takes.kept, "in the dataset": self._takes.written}
        self._status.content = markup.readout("takes", status)
        self._buttons[0].disabled = not self._actions

    def keep_if_solved(self) -> None:
        """Keep the take in hand if it is solved, for a person who has left."""
        if self._monitor.is_solved and not self._monitor.is_aborted:
            self._keep()

    def _ending(self) -> str | None:
        monitor = self._monitor
        if monitor.is_aborted:
            return "The physics broke down. Discard it."
        if self._actions and monitor.is_solved:
            return "Solved. Keep or discard it."
        return "Out of time. Keep or discard it." if monitor.steps >= self._takes.longest else None

    def _begin(self) -> None:
        self._seed, self._is_running = next(self._takes.seeds), False
        self._setup = self._monitor.reset(self._seed)
        self._states, self._actions = [self._monitor.world.state.copy()], []

    def _touched(self) -> None:
        self._is_running = not self._ending()

    def _pause(self) -> None:
        self._is_running = False
        self._monitor.rest()

    def _keep(self) -> None:
        if self._actions:
            states = np.concatenate(self._states, dtype=self._states[0].dtype)
            self._takes.keep(Episode(self._seed, self._setup, states, np.array(self._actions), {}, [], commit()))
            self._begin()
