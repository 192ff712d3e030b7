"""The action modes, by the names that users know."""

from manipkit.control.base import ActionMode
from manipkit.control.joint_modes import JointDelta, JointPosition
from manipkit.control.parameters import ActionModeName
from manipkit.control.tcp_modes import TcpDelta, TcpPose
from manipkit.control.torque import Torque

ACTION_MODES: dict[ActionModeName, type[ActionMode]] = {
    "joint_position": JointPosition,
    "ee_pose": TcpPose,
    "joint_target": JointDelta,
    "ee_delta": TcpDelta,
    "torque": Torque,
}
