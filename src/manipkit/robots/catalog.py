"""The robots that the `robot` keyword knows by name. This needs no MuJoCo."""

from manipkit.robots.panda import PANDA
from manipkit.robots.so101 import SO101, SO101_DUAL
from manipkit.robots.ur5e import UR5E

ROBOTS = {robot.name: robot for robot in (SO101, PANDA, UR5E, SO101_DUAL)}
