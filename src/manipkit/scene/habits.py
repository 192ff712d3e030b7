"""How the person whom the expert imitates uses the robot. A real recording shows these."""

from typing import NamedTuple

from manipkit.robots.robot import Region, Robot
from manipkit.runtime.errors import UsageError


class Habits(NamedTuple):
    """Where the arms rest, how fast they move, and where the objects lie."""

    rest_deg: tuple[float, ...] | None = None
    """Each arm's joints and then its gripper's, at the start and the end of an episode. None is at home."""
    pace: float = 1.0
    """A factor on the speed of an expert that moves like a person."""
    work_area: Region | None = None
    """Where the objects that are worked with lie, as far as the arm's reach and the room allow."""

    def rest_of_arms(self, robot: Robot, motors_per_arm: int) -> list[tuple[float, ...] | None]:
        """Split `rest_deg` among the robot's arms. One arm's values hold for all."""
        arm_count = len(robot.arms)
        if self.rest_deg is None or len(self.rest_deg) == motors_per_arm:
            return [self.rest_deg] * arm_count
        if len(self.rest_deg) != motors_per_arm * arm_count:
            raise UsageError(
                f"rest_deg has {len(self.rest_deg)} values. Give {motors_per_arm} for each arm of {robot.name}: one "
                "for each joint, and then one for the gripper."
            )
        return [self.rest_deg[start : start + motors_per_arm] for start in range(0, len(self.rest_deg), motors_per_arm)]
