"""What the tasks for two arms share."""

from manipkit.robots.robot import Robot
from manipkit.runtime.errors import UsageError


def left_and_right(robot: Robot) -> tuple[str, str]:
    """Give the names of the arm on the left and of the arm on the right. A task for two arms calls this in `build`.

    Raises:
        UsageError: The robot has not exactly two arms.
    """
    if len(robot.arms) != 2:
        raise UsageError(
            f"This task needs two arms, and the robot {robot.name} has {len(robot.arms)}. Use robot=so101-dual, or a "
            "robot file that has two `arms`."
        )
    right, left = sorted(robot.arms, key=lambda name: robot.arms[name][1])
    return left, right
