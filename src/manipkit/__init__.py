"""From a simulated manipulation task to a dataset that you can prove, on a plain CPU.

Importing this registers the Gymnasium envs. Everything else loads on first use.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from manipkit.registry.discovery import discover_tasks
from manipkit.registry.entries import register
from manipkit.runtime.errors import IntegrityError, ManipkitError, UsageError
from manipkit.runtime.extras import FOR_ARM_TASKS, FOR_DRAWING, has_recent_mujoco, require_mujoco

if TYPE_CHECKING:
    from manipkit.authoring import *  # noqa: F403
    from manipkit.editing.convert import convert
    from manipkit.editing.merge import merge
    from manipkit.editing.repair import repair
    from manipkit.editing.select import select
    from manipkit.evaluation.compare import compare
    from manipkit.evaluation.evaluate import evaluate as eval
    from manipkit.foreign.cameras import CpuCameras
    from manipkit.policies.expert_for import expert_for
    from manipkit.policies.learned.loading import load_policy
    from manipkit.publishing.publish import publish
    from manipkit.pusht.expert import PushTExpert
    from manipkit.recording.collect import collect
    from manipkit.recording.export import export
    from manipkit.registry.entries import list_tasks as list
    from manipkit.render.spatial.renderer import Renderer
    from manipkit.reports.report import report
    from manipkit.reviewer.review import review
    from manipkit.scene.curriculum import Curriculum
    from manipkit.training.train import train
    from manipkit.validation.validate import validate
    from manipkit.viewer.view import view

_WORKFLOWS = {
    "Curriculum": "manipkit.scene.curriculum:Curriculum",
    "PushTExpert": "manipkit.pusht.expert:PushTExpert",
    "collect": "manipkit.recording.collect:collect",
    "compare": "manipkit.evaluation.compare:compare",
    "convert": "manipkit.editing.convert:convert",
    "eval": "manipkit.evaluation.evaluate:evaluate",
    "expert_for": "manipkit.policies.expert_for:expert_for",
    "export": "manipkit.recording.export:export",
    "list": "manipkit.registry.entries:list_tasks",
    "load_policy": "manipkit.policies.learned.loading:load_policy",
    "merge": "manipkit.editing.merge:merge",
    "publish": "manipkit.publishing.publish:publish",
    "repair": "manipkit.editing.repair:repair",
    "report": "manipkit.reports.report:report",
    "review": "manipkit.reviewer.review:review",
    "select": "manipkit.editing.select:select",
    "train": "manipkit.training.train:train",
    "validate": "manipkit.validation.validate:validate",
    "view": "manipkit.viewer.view:view",
}
_AUTHORING_NAMES = """
    AppearanceRanges Arm ArmExpert Ball Bowl Box Button CLOSED COLORS COMPACT CONTAINERS Candidates CarryTo
    CarryTogether Chest Choice ClutterSettings Cylinder Ending Episode EpisodeRng Frame GRASPABLE GraspAt HandOver
    ITEM_COLORS Insert Item JointRanges KINDS Kind Knob LOW_KINDS LayIn LetGo Lift Marker MeshItem MjcfObject Move OPEN
    Object Observations OnlyWhere Outcome PANDA PICK_UP PUT_IN Part Peg PhysicsRanges Pick Place PoseRanges Post Press
    Pull Push Randomization Reach Region Retreat Ring Robot Role RuleSkill SO101 SO101_DUAL Scene Sector Sequence
    ServingTray Skill Socket StandUp Stow SuiteSettings SuiteTask TabletopSettings TabletopTask Target Task Term
    Together Turn TurnBack UR5E UR5E_PUSHER Wordings angle_between at_height at_rest distance draw_props hand_width
    has_moved_another has_room horizontal_distance insertion inside is_inserted is_upright joint_position last_action
    left_and_right on_top_of phrase poses prop_size ramp reach_costs reachable_area route scatter standing_spot vary_set
    fetching_if_fallen
""".split()  # noqa: SIM905
# Each of these comes with the oldest version of MuJoCo that it works with.
_NEEDING_MUJOCO = {
    "CpuCameras": ("manipkit.foreign.cameras:CpuCameras", FOR_DRAWING),
    "Renderer": ("manipkit.render.spatial.renderer:Renderer", FOR_DRAWING),
    **{name: (f"manipkit.authoring:{name}", FOR_ARM_TASKS) for name in _AUTHORING_NAMES},
}


def _usable_names() -> "tuple[str, ...]":
    usable_versions = set(filter(has_recent_mujoco, (FOR_DRAWING, FOR_ARM_TASKS)))
    return (*_WORKFLOWS, *(name for name, (_, oldest) in _NEEDING_MUJOCO.items() if oldest in usable_versions))


if not TYPE_CHECKING:
    # A star import must not hide the builtins `eval` and `list`, and must work without MuJoCo.
    __all__ = ["IntegrityError", "ManipkitError", "UsageError", "register"]
    __all__ += sorted(set(_usable_names()) - {"eval", "list"})


def __getattr__(name: str) -> Any:
    if name in _WORKFLOWS:
        return pkgutil.resolve_name(_WORKFLOWS[name])
    if name in _NEEDING_MUJOCO:
        target, oldest = _NEEDING_MUJOCO[name]
        require_mujoco(f"manipkit.{name}", oldest)
        return pkgutil.resolve_name(target)
    raise AttributeError(f"module 'manipkit' has no attribute {name!r}")


def __dir__() -> "tuple[str, ...]":
    return (*globals(), *_usable_names())


discover_tasks()
