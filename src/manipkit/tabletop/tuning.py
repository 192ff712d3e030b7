"""Changes the settings of worlds that are running. A task never changes, so they go on with a new one."""

from collections.abc import Mapping
from typing import Any

from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.tabletop.sim import TabletopSim
from manipkit.tabletop.task import TabletopTask
from manipkit.world.world import World


def tune(world: World, changes: Mapping[str, Any]) -> None:
    """Change tunable settings, as a curriculum does. Episodes that are under way keep their set-ups."""
    task = world.task
    for key in changes:
        if key not in task.settings.tunable_keys:
            raise unknown_name_error("tunable setting", key, task.settings.tunable_keys)
    settings = task.settings_type.from_keywords({**dict(task.settings), **changes})
    if settings == task.settings:
        return

    assert isinstance(task, TabletopTask)
    workcell = task.dynamics.workcell
    tuned = type(task)(settings, workcell=workcell)  # type: ignore[arg-type]
    if tuned.scene.source() != workcell.blueprint.source:
        raise UsageError(f"Another {', '.join(changes)} changes the scene, so it cannot be tuned. Make a new env.")
    if task.settings.dr_scale is not None and tuned.settings.dr_scale is None:
        raise UsageError("Episodes that are under way are randomised. Tune dr_scale to 0, and not to None.")
    if task.dynamics.uses_device and tuned.dynamics.varied_fields() != task.dynamics.varied_fields():
        raise UsageError("Under backend=warp, only an env that was made with a dr_scale can be tuned. Give dr_scale=0.")
    replace_task(world, tuned)


def replace_task(world: World, task: TabletopTask) -> None:
    """Have running worlds go on with another task of the same compiled model."""
    assert isinstance(world.sim, TabletopSim)
    world.task = task
    world.sim.change_dynamics(task.dynamics)
