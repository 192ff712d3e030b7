"""Describes a checkpoint to LeRobot, whose commands run it through the `lerobot_policy_manipkit` plug-in."""

from typing import Any

from manipkit.policies.learned.contract import FEATURES_OF_KEYS, Contract, SignalSpec

LEROBOT_CONFIG_FILE = "config.json"


def lerobot_config(contract: Contract) -> dict[str, Any] | None:
    """Give the content of the file, or None if the policy takes an input that is no feature of a LeRobot dataset."""
    inputs = {FEATURES_OF_KEYS.get(name, name): spec for name, spec in contract.observation.items()}
    if not all(name.startswith("observation.") for name in inputs):
        return None
    return {
        "type": "manipkit",
        "device": "cpu",
        "input_features": {name: _input_feature(name, spec) for name, spec in inputs.items()},
        "output_features": {"action": {"type": "ACTION", "shape": contract.action.shape}},
        "action_feature_names": contract.action.names,
    }


def _input_feature(name: str, spec: SignalSpec) -> dict[str, Any]:
    if len(spec.shape) == 3:
        height, width, channels = spec.shape
        return {"type": "VISUAL", "shape": (channels, height, width)}
    return {"type": "ENV" if name == "observation.environment_state" else "STATE", "shape": spec.shape}
