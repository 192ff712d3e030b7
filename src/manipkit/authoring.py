"""All that the author of a task needs. Each of these names can also be imported from `manipkit` itself."""

from manipkit.geometry import poses
from manipkit.registry.entries import register
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED, OPEN
from manipkit.robots.panda import PANDA
from manipkit.robots.robot import Region, Robot
from manipkit.robots.so101 import SO101, SO101_DUAL
from manipkit.robots.ur5e import UR5E, UR5E_PUSHER
from manipkit.scene.appearance import AppearanceRanges
from manipkit.scene.bodies import MjcfObject
from manipkit.scene.chest import Chest
from manipkit.scene.choice import Choice
from manipkit.scene.controls import Button, Knob
from manipkit.scene.episode_rng import EpisodeRng
from manipkit.scene.instructions import PICK_UP, PUT_IN, Wordings, phrase
from manipkit.scene.item_pairs import ITEM_COLORS
from manipkit.scene.items import Item, hand_width
from manipkit.scene.kinds import COMPACT, CONTAINERS, GRASPABLE, KINDS, LOW_KINDS, Kind
from manipkit.scene.mating import Peg, Post, Ring, Socket, insertion, is_inserted, vary_set
from manipkit.scene.meshes.item import MeshItem
from manipkit.scene.objects import Object
from manipkit.scene.parts import Part, joint_position
from manipkit.scene.placement import Sector, has_room, reachable_area, scatter
from manipkit.scene.props import draw_props, has_moved_another, prop_size
from manipkit.scene.randomization import JointRanges, PhysicsRanges, PoseRanges, Randomization
from manipkit.scene.relations import at_rest, distance, horizontal_distance, inside, is_upright, on_top_of
from manipkit.scene.scene import Scene
from manipkit.scene.shapes import COLORS, Ball, Bowl, Box, Cylinder, Marker
from manipkit.scene.tray import ServingTray
from manipkit.schema.signals import Frame, Role
from manipkit.sensors.terms import Term
from manipkit.skills.carrying_together import CarryTogether
from manipkit.skills.composition import OnlyWhere, Sequence, Together
from manipkit.skills.fallen import fetching_if_fallen
from manipkit.skills.handing_over import HandOver, LayIn
from manipkit.skills.insertion import Insert
from manipkit.skills.mechanisms import Press, Pull, Turn
from manipkit.skills.pick_and_place import Lift, Pick, Place
from manipkit.skills.pose_choice import Candidates, reach_costs
from manipkit.skills.posed_handling import CarryTo, GraspAt, LetGo, TurnBack
from manipkit.skills.pushing import Push
from manipkit.skills.reach import Reach, Retreat
from manipkit.skills.routes import route
from manipkit.skills.rules import ArmExpert, Move, RuleSkill, angle_between, at_height, ramp
from manipkit.skills.skill import Skill, Target
from manipkit.skills.standing import StandUp, standing_spot
from manipkit.skills.stowing import Stow
from manipkit.tabletop.actions import last_action
from manipkit.tabletop.observations import Observations
from manipkit.tabletop.settings import TabletopSettings
from manipkit.tabletop.suite import ClutterSettings, SuiteSettings, SuiteTask
from manipkit.tabletop.task import TabletopTask
from manipkit.tabletop.two_arms import left_and_right
from manipkit.world.episode import Episode
from manipkit.world.task import Ending, Outcome, Task

__all__ = [
    "CLOSED",
    "COLORS",
    "COMPACT",
    "CONTAINERS",
    "GRASPABLE",
    "ITEM_COLORS",
    "KINDS",
    "LOW_KINDS",
    "OPEN",
    "PANDA",
    "PICK_UP",
    "PUT_IN",
    "SO101",
    "SO101_DUAL",
    "UR5E",
    "UR5E_PUSHER",
    "AppearanceRanges",
    "Arm",
    "ArmExpert",
    "Ball",
    "Bowl",
    "Box",
    "Button",
    "Candidates",
    "CarryTo",
    "CarryTogether",
    "Chest",
    "Choice",
    "ClutterSettings",
    "Cylinder",
    "Ending",
    "Episode",
    "EpisodeRng",
    "Frame",
    "GraspAt",
    "HandOver",
    "Insert",
    "Item",
    "JointRanges",
    "Kind",
    "Knob",
    "LayIn",
    "LetGo",
    "Lift",
    "Marker",
    "MeshItem",
    "MjcfObject",
    "Move",
    "Object",
    "Observations",
    "OnlyWhere",
    "Outcome",
    "Part",
    "Peg",
    "PhysicsRanges",
    "Pick",
    "Place",
    "PoseRanges",
    "Post",
    "Press",
    "Pull",
    "Push",
    "Randomization",
    "Reach",
    "Region",
    "Retreat",
    "Ring",
    "Robot",
    "Role",
    "RuleSkill",
    "Scene",
    "Sector",
    "Sequence",
    "ServingTray",
    "Skill",
    "Socket",
    "StandUp",
    "Stow",
    "SuiteSettings",
    "SuiteTask",
    "TabletopSettings",
    "TabletopTask",
    "Target",
    "Task",
    "Term",
    "Together",
    "Turn",
    "TurnBack",
    "Wordings",
    "angle_between",
    "at_height",
    "at_rest",
    "distance",
    "draw_props",
    "fetching_if_fallen",
    "hand_width",
    "has_moved_another",
    "has_room",
    "horizontal_distance",
    "insertion",
    "inside",
    "is_inserted",
    "is_upright",
    "joint_position",
    "last_action",
    "left_and_right",
    "on_top_of",
    "phrase",
    "poses",
    "prop_size",
    "ramp",
    "reach_costs",
    "reachable_area",
    "register",
    "route",
    "scatter",
    "standing_spot",
    "vary_set",
]
