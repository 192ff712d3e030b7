"""From a simulated manipulation task to a dataset that you can prove, on a plain CPU.

Importing this registers the Gymnasium envs. Everything else loads on first use.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from manipkit.core.errors import IntegrityError, ManipkitError, UsageError
from manipkit.core.extras import has_recent_mujoco, require_mujoco
from manipkit.envs.registration import register_envs

if TYPE_CHECKING:
    from manipkit.evaluation.evaluate import evaluate as eval  # noqa: F401
    from manipkit.mending.repair import repair
    from manipkit.policies.for_env import expert_for
    from manipkit.policies.learned.loading import load_policy
    from manipkit.policies.pusht.expert import PushTExpert
    from manipkit.publishing.publish import publish
    from manipkit.recording.collect import collect
    from manipkit.recording.export import export
    from manipkit.render.spatial.renderer import Renderer
    from manipkit.reports.report import report
    from manipkit.reviewer.review import review
    from manipkit.tasks.catalog import list_tasks as list  # noqa: F401
    from manipkit.training.train import train
    from manipkit.validation.validate import validate
    from manipkit.viewer.view import view
    from manipkit.world.curriculum import Curriculum

# `eval` and `list` are left out, so that a star import does not hide the builtins.
__all__ = [
    "Curriculum",
    "IntegrityError",
    "ManipkitError",
    "PushTExpert",
    "Renderer",
    "UsageError",
    "collect",
    "expert_for",
    "export",
    "load_policy",
    "publish",
    "repair",
    "report",
    "review",
    "train",
    "validate",
    "view",
]
if not has_recent_mujoco():
    __all__.remove("Renderer")  # A star import must still work.

_LAZY = {
    "Curriculum": "manipkit.world.curriculum:Curriculum",
    "PushTExpert": "manipkit.policies.pusht.expert:PushTExpert",
    "Renderer": "manipkit.render.spatial.renderer:Renderer",
    "collect": "manipkit.recording.collect:collect",
    "eval": "manipkit.evaluation.evaluate:evaluate",
    "expert_for": "manipkit.policies.for_env:expert_for",
    "export": "manipkit.recording.export:export",
    "list": "manipkit.tasks.catalog:list_tasks",
    "load_policy": "manipkit.policies.learned.loading:load_policy",
    "publish": "manipkit.publishing.publish:publish",
    "repair": "manipkit.mending.repair:repair",
    "report": "manipkit.reports.report:report",
    "review": "manipkit.reviewer.review:review",
    "train": "manipkit.training.train:train",
    "validate": "manipkit.validation.validate:validate",
    "view": "manipkit.viewer.view:view",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'manipkit' has no attribute {name!r}")
    if name == "Renderer":
        require_mujoco("manipkit.Renderer")
    return pkgutil.resolve_name(_LAZY[name])


register_envs()
