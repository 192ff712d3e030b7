"""Lets LeRobot's commands take a manipkit checkpoint as `--policy.path`. It needs manipkit installed beside it.

LeRobot finds the policy and its processors by the names of the modules in this package.
"""

from lerobot_policy_manipkit.configuration_manipkit import ManipkitConfig

__all__ = ["ManipkitConfig"]
