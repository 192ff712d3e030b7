"""The steps around a manipkit policy. They scale nothing, since the checkpoint holds its own statistics."""

from typing import Any

from lerobot.processor import (
    AddBatchDimensionProcessorStep,
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
    policy_action_to_transition,
    transition_to_policy_action,
)


def make_manipkit_pre_post_processors_from_pretrained(
    preprocessor_overrides: dict[str, Any] | None, **_: Any
) -> tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]:
    """Give the steps before the policy, which follow `--rename_map`, and those after it."""
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    before = PolicyProcessorPipeline([RenameObservationsProcessorStep(**renaming), AddBatchDimensionProcessorStep()])
    after = PolicyProcessorPipeline(
        [], to_transition=policy_action_to_transition, to_output=transition_to_policy_action
    )
    return before, after
