"""`manipkit view`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from manipkit.datasets.hub import dataset_name, dataset_path, is_on_hub
from manipkit.datasets.lerobot import INFO_PATH
from manipkit.datasets.manifest import TELEOPERATION
from manipkit.files.paths import user_path
from manipkit.policies.player import Player, PolicySpec
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recipes import recipe_for
from manipkit.recording.recorder import Recorded
from manipkit.recording.teleoperated import open_takes
from manipkit.runtime.errors import UsageError, check_count, unknown
from manipkit.runtime.extras import require
from manipkit.runtime.progress import Progress, silent
from manipkit.tasks.catalog import find, list_tasks, make_task, split_keywords
from manipkit.viewer.stopping import StopRequest

_LONGEST_TAKE = 3000  # People are slower than the experts for which horizons are set.


def view(
    target: str | os.PathLike[str],
    *,
    policy: PolicySpec | None = None,
    port: int = 8080,
    host: str = "127.0.0.1",
    record: str | os.PathLike[str] | None = None,
    seed: str | int | None = None,
    size: SizeSpec = None,
    settings: Mapping[str, Any] | None = None,
    announce: Callable[[str], None] = print,
    progress: Progress = silent,
) -> Recorded | None:
    """Serve a page that shows a task or a dataset, until Ctrl-C. `announce` is given its address.

    With `record`, a person drives the task, and the result is the dataset of the takes, if any was kept.
    """
    check_count("port", port, 0, 65535)
    is_task = _is_task(target)
    if not is_task and (policy is not None or record is not None or settings):
        raise UsageError(f"{target} is a dataset. Only a task takes --policy, --set or --record.")
    if record is not None and policy is not None:
        raise UsageError("--record is for driving the task yourself. To record a policy, use `manipkit collect`.")
    if record is None and (seed is not None or size is not None):
        raise UsageError("--seed and --size are of the dataset that --record writes. Give that too.")
    require("view", "The viewer", "viser", "mjviser")
    from manipkit.viewer import live, markup, page, playback, server, teleoperation

    takes, name = None, os.fspath(target)
    with contextlib.ExitStack() as outer:
        stop = outer.enter_context(StopRequest())
        make: Callable[[page.Page], Any]
        if not is_task:
            make = partial(playback.Playback, dataset=playback.open_despite_damage(root := dataset_path(target)))
        elif record is None:
            make = partial(live.Live, player=Player(name, policy or "expert", settings))
        else:
            # The writer draws its pictures on another thread, so it has a task of its own.
            entry = find(name)
            own, horizon = split_keywords(name, {"max_episode_steps": _LONGEST_TAKE, **(settings or {})})
            task, writers = (make_task(entry.env_id, own) for _ in range(2))
            layout, horizon = layout_type("lerobot")(writers, size), task.horizon_or(horizon)
            recipe = recipe_for(
                name, layout, horizon, format="lerobot", policy=TELEOPERATION, planner=TELEOPERATION, seed=seed
            )
            takes = outer.enter_context(open_takes(user_path(record), recipe, layout, progress))
            make = partial(teleoperation.Teleoperation, task=task, takes=takes)
        title = markup.plain(name if is_task else dataset_name(root))
        with contextlib.suppress(KeyboardInterrupt), server.serve(host, port, title) as shown:
            shown.gui.add_html(markup.plain(markup.parts.style()))
            panel = make(shown)
            with contextlib.ExitStack() as on_leaving:
                if isinstance(panel, teleoperation.Teleoperation):
                    on_leaving.enter_context(stop.listening())
                    on_leaving.callback(panel.keep_if_solved)
                announce(_address(host, shown.server.get_port()))
                shown.run(panel.tick, panel.fps, stop.is_made)
    return takes.recorded if takes else None


def _address(host: str, port: int) -> str:
    is_ipv6 = ":" in host
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"


def _is_task(target: str | os.PathLike[str]) -> bool:
    names, path = [entry.name for entry in list_tasks()], user_path(target)
    if target in names and (path / INFO_PATH).exists():
        raise UsageError(
            f"{target} is both a task and a dataset in the working directory. Give ./{target} for the dataset, or "
            "run this elsewhere."
        )
    if target not in names and not path.exists() and not is_on_hub(target):
        raise UsageError(f"{unknown('task', os.fspath(target), names)} Or give a dataset's folder, which this is not.")
    return target in names
