"""From a simulated manipulation task to a dataset that you can prove, on a plain CPU.

Importing this registers the Gymnasium envs. Everything else loads on first use.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from manipkit.envs.registration import register_envs
from manipkit.runtime.errors import IntegrityError, ManipkitError, UsageError
from manipkit.runtime.extras import has_recent_mujoco, require_mujoco

if TYPE_CHECKING:
    from manipkit.editing.repair import repair
    from manipkit.evaluation.evaluate import evaluate as eval  # noqa: F401
    from manipkit.policies.for_env import expert_for
    from manipkit.policies.learned.loading import load_policy
    from manipkit.publishing.publish import publish
    from manipkit.pusht.expert import PushTExpert
    from manipkit.recording.collect import collect
    from manipkit.recording.export import export
    from manipkit.render.spatial.renderer import Renderer
    from manipkit.reports.report import report
    from manipkit.reviewer.review import review
    from manipkit.scene.curriculum import Curriculum
    from manipkit.tasks.catalog import list_tasks as list  # noqa: F401
    from manipkit.training.train import train
    from manipkit.validation.validate import validate
    from manipkit.viewer.view import view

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
    "Curriculum": "manipkit.scene.curriculum:Curriculum",
    "PushTExpert": "manipkit.pusht.expert:PushTExpert",
    "Renderer": "manipkit.render.spatial.renderer:Renderer",
    "collect": "manipkit.recording.collect:collect",
    "eval": "manipkit.evaluation.evaluate:evaluate",
    "expert_for": "manipkit.policies.for_env:expert_for",
    "export": "manipkit.recording.export:export",
    "list": "manipkit.tasks.catalog:list_tasks",
    "load_policy": "manipkit.policies.learned.loading:load_policy",
    "publish": "manipkit.publishing.publish:publish",
    "repair": "manipkit.editing.repair:repair",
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
