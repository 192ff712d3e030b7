"""An author's mistakes, each of which must end in a `UsageError` that names its cause."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import manipkit
from manipkit import (
    UR5E,
    UR5E_PUSHER,
    Ball,
    Bowl,
    Box,
    Cylinder,
    Marker,
    MjcfObject,
    Move,
    Observations,
    Outcome,
    Pick,
    Place,
    Region,
    Retreat,
    RuleSkill,
    Sequence,
    TabletopTask,
    Term,
    Together,
    UsageError,
    scatter,
)
from tests.authoring.tasks import TRIAL, TWO_ARMS, OneCube, make_env, register_trial

GEOM = '<geom size="0.02"/>'


def mjcf(inner=GEOM, name="toy", head=""):
    return MjcfObject(f'<mujoco>{head}<worldbody><body name="{name}">{inner}</body></worldbody></mujoco>')


def never(state):
    return np.zeros(len(state), bool)


def variant(base=OneCube, **members):
    return type("Mistaken", (base,), members)


def building(more):
    """Make a task whose `build` also calls `more(task, scene)`."""

    def build(task, scene):
        OneCube.build(task, scene)
        more(task, scene)

    return variant(build=build)


def adding(*makers):
    return building(lambda task, scene: [scene.add(make()) for make in makers])


def resetting(reset):
    return variant(reset=reset)


def judging(make_outcome):
    return variant(evaluate=lambda task, state: make_outcome(state))


def observing(*term_arguments, **term_keywords):
    return variant(observations=lambda task: Observations([Term(*term_arguments, **term_keywords)]))


def tool_position(state):
    return state["tool_pose"][:, :3]


def following(moves):
    skill = type("Rules", (RuleSkill,), {"moves": lambda skill, state: moves})
    return variant(expert=lambda task: skill(task.arm))


def two_armed(expert):
    return variant(robot=TWO_ARMS, expert=lambda task: expert(*task.scene.arms.values()))


def retreat_both(left, right):
    return Together(Retreat(left), Retreat(right))


def drop_the_added_copy(task, scene):
    task.cube = Box(color="blue")
    scene.add(task.cube)


def place_into_a_marker(task):
    return Place(task.arm, task.cube, into=task.scene.objects[-1])


WORKSPACE = UR5E.workspace
# Each mistake has a task, and a pattern that the message must hold.
MISTAKES = {
    # The class.
    "hooks are missing": (variant(TabletopTask, build=OneCube.build), "evaluate"),
    "the robot is a name": (variant(robot="panda"), "robot"),
    "the robot has no arms": (variant(robot=replace(UR5E, arms={})), "arm"),
    "two arms stand in one place": (
        variant(two_armed(retreat_both), robot=replace(UR5E, arms={"left": (0, 0, 0), "right": (0, 0, 0)})),
        "touch|collid|overlap",
    ),
    "the ending is text": (variant(ending="on_success"), "[Ee]nding"),
    "the settings are a plain class": (variant(settings_type=type("Settings", (), {})), "TabletopSettings"),
    # Objects.
    "a size in millimetres": (adding(lambda: Box(40)), "metres"),
    "a negative radius": (adding(lambda: Ball(-0.02)), "metres"),
    "two sides of a box": (adding(lambda: Box((0.1, 0.1))), "one number or three"),
    "a colour in place of the size": (adding(lambda: Box("red")), "size"),
    "a colour in place of the height": (adding(lambda: Cylinder(0.02, "red")), "height|size"),
    "an unknown colour": (adding(lambda: Box(color="grey")), "Did you mean 'gray'"),
    "a colour in bytes": (adding(lambda: Box(color=(255, 0, 0))), "from 0 to 1"),
    "no mass": (adding(lambda: Box(mass=0)), "mass"),
    "a bowl with no room": (adding(lambda: Bowl(0.02, 0.1)), "no room"),
    "a class in place of an object": (adding(lambda: Box), "scene.add takes"),
    "a name twice": (adding(lambda: Box(name="red_cube")), "red_cube"),
    "the table's name": (adding(lambda: Box(name="table")), "named table"),
    "the floor's name": (adding(lambda: Box(name="floor")), "floor"),
    "a name of the robot's terms": (adding(lambda: Box(name="tool")), "tool_pos"),
    "a path as text": (adding(lambda: MjcfObject("toy.xml")), "pathlib.Path"),
    "a missing file": (adding(lambda: MjcfObject(Path("no-such-toy.xml"))), "no-such-toy.xml"),
    "a missing mesh": (adding(lambda: mjcf(head='<asset><mesh file="no-such.stl"/></asset>')), "no-such.stl"),
    "a bare body": (adding(lambda: MjcfObject(f'<body name="toy">{GEOM}</body>')), "exactly one named <body>"),
    "a hinge at the top": (adding(lambda: mjcf(f"<joint/>{GEOM}")), "free joint"),
    "a misspelt attribute": (adding(lambda: mjcf('<geom sise="0.02"/>')), "sise"),
    "two objects with one geom name": (
        adding(lambda: mjcf('<geom name="lid" size="0.02"/>'), lambda: mjcf('<geom name="lid" size="0.02"/>', "other")),
        "lid",
    ),
    "degrees and radians": (
        adding(
            lambda: mjcf(head='<compiler angle="radian"/>'), lambda: mjcf('<geom size="0.02" euler="0 0 9"/>', "other")
        ),
        "radians",
    ),
    "an unknown joint": (building(lambda task, scene: scene.add(mjcf()).joint("lid")), "joint of toy 'lid'"),
    "an unknown site": (building(lambda task, scene: scene.add(mjcf()).site("knob")), "site of toy 'knob'"),
    # The scene.
    "the added copy is dropped": (building(drop_the_added_copy), r"scene\.add"),
    "the arm is used in build": (building(lambda task, scene: task.arm), "`build`"),
    "the rate is set in build": (building(lambda task, scene: setattr(task, "fps", 50)), "fps"),
    "the robot is set in build": (building(lambda task, scene: setattr(task, "robot", UR5E_PUSHER)), "robot"),
    "an empty choice": (building(lambda task, scene: scene.choice("target", [])), "at least one"),
    "a choice of words": (building(lambda task, scene: scene.choice("target", ["red"])), "not in the scene"),
    "a choice of one bare object": (building(lambda task, scene: scene.choice("target", task.cube)), "target"),
    "a variable with a field's name": (building(lambda task, scene: scene.variable("step")), "named step"),
    "a variable of text": (building(lambda task, scene: scene.variable("word", str)), "word"),
    "a contact with the floor": (building(lambda task, scene: scene.contact(task.cube, "floor")), "floor"),
    "a contact with a marker": (building(lambda task, scene: scene.contact(task.cube, scene.add(Marker()))), "goal"),
    "a camera without a place": (building(lambda task, scene: scene.camera("side")), "side"),
    "a misspelt camera setting": (building(lambda task, scene: scene.camera("base_camera", widht=9)), "widht"),
    "a start out of reach": (building(lambda task, scene: scene.start_tcp_at((2, 0, 0.2))), "cannot point"),
    "a start without a height": (building(lambda task, scene: scene.start_tcp_at((0.5, 0))), "position"),
    # Episodes.
    "reset keeps a value on the task": (resetting(lambda task, setup, rng: setattr(task, "goal", 1)), "self.goal"),
    "reset adds an object": (resetting(lambda task, setup, rng: task.scene.add(Box())), "`build`"),
    "a pose as a position": (resetting(lambda task, setup, rng: task.cube.place(setup, np.zeros(7))), "x, y"),
    "a position that is NaN": (resetting(lambda task, setup, rng: task.cube.place(setup, (np.nan, 0))), "red_cube"),
    "too small a region": (
        resetting(lambda task, setup, rng: scatter(setup, task.scene.objects, Region((0.5, 0.51), (0, 0.01)), rng)),
        "do not fit",
    ),
    "a region that runs backwards": (
        resetting(lambda task, setup, rng: scatter(setup, [task.cube], Region((0.7, 0.4), (0, 0.1)), rng)),
        "[Rr]egion",
    ),
    "a region as a plain tuple of corners": (
        resetting(lambda task, setup, rng: scatter(setup, [task.cube], (0.4, 0.7, -0.2, 0.2), rng)),
        "Region",
    ),
    "one bare object to scatter": (
        resetting(lambda task, setup, rng: scatter(setup, task.cube, WORKSPACE, rng)),
        "list|sequence",
    ),
    "no instruction is returned": (variant(instruction=lambda task, setup: None), "instruction"),
    # Judging.
    "evaluate returns a bare array": (judging(never), "Outcome"),
    "success is one bool": (judging(lambda state: Outcome(False)), "each world"),
    "success is a distance": (judging(lambda state: Outcome(np.full(len(state), 0.3))), "success"),
    "a milestone is one bool": (judging(lambda state: Outcome(never(state), {"held": False})), "held"),
    "a metric is a vector": (
        judging(lambda state: Outcome(never(state), metrics={"hand": tool_position(state)})),
        "hand",
    ),
    "a milestone has a report's key": (
        judging(lambda state: Outcome(never(state), {"solved": ~never(state)})),
        "solved",
    ),
    "rewards returns a bare array": (variant(rewards=lambda task, state, outcome: np.ones(len(state))), "rewards"),
    "rewards returns no terms": (variant(rewards=lambda task, state, outcome: {}), "rewards"),
    "a reward is a vector": (variant(rewards=lambda task, state, outcome: {"reach": tool_position(state)}), "reach"),
    # Observations.
    "observations returns a list": (variant(observations=lambda task: []), "Observations"),
    "a term has too many values": (observing("pose", lambda state: state["tool_pose"]), "pose.*shape"),
    "a term is given values and no function": (observing("goal", np.zeros(3)), "goal"),
    "a term's role is text": (observing("goal", tool_position, role="privileged"), "[Rr]ole"),
    "a term has a robot term's name": (observing("tool_pos", tool_position), "tool_pos"),
    "a term has the name of the TCP's pose": (observing("tcp_pose", tool_position), "tcp_pose"),
    # Experts.
    "there is no expert": (variant(expert=lambda task: None), "no expert"),
    "the expert is a list": (variant(expert=lambda task: [Retreat(task.arm)]), "Sequence"),
    "a sequence is given a list": (variant(expert=lambda task: Sequence([Retreat(task.arm)])), "separate arguments"),
    "a skill's arguments are swapped": (variant(expert=lambda task: Pick(task.cube, task.arm)), "arm"),
    "a skill is given an object's name": (variant(expert=lambda task: Pick(task.arm, "red_cube")), "red_cube"),
    "place has no destination": (variant(expert=lambda task: Place(task.arm, task.cube)), "into="),
    "place is given a position": (
        variant(expert=lambda task: Place(task.arm, task.cube, onto=np.array([0, 0, 0.8]))),
        "onto",
    ),
    "place into a marker": (variant(adding(Marker), expert=place_into_a_marker), "onto="),
    "a rod is to pick": (variant(robot=UR5E_PUSHER), "no fingers"),
    "a fixed object is to be picked": (
        building(lambda task, scene: setattr(task, "cube", scene.add(Box(color="blue", fixed=True)))),
        "fixed",
    ),
    "no move applies": (following([Move("wait", False, (0, 0, 1))]), "No move"),
    "a move has a pose": (following([Move("reach", True, np.zeros(7))]), "reach"),
    "a sequence mixes two arms": (two_armed(lambda left, right: Sequence(Retreat(left), Retreat(right))), "same arm"),
    "one arm of two has no skill": (two_armed(lambda left, right: Together(Retreat(left))), "right|each arm"),
    "one arm of two has both skills": (
        two_armed(lambda left, right: Together(Retreat(left), Retreat(left))),
        "left|each arm",
    ),
}


def try_out(task_class):
    """Do what an author first does with a task: make its env, take a step, and evaluate its expert."""
    env = make_env(task_class)
    env.reset(seed=0)
    env.step(np.zeros(env.action_space.shape))
    register_trial(task_class, seconds=0.1)
    return manipkit.eval(TRIAL, episodes=2, workers=1)


@pytest.mark.parametrize("task_class", [OneCube, two_armed(retreat_both)], ids=["one arm", "two arms"])
def test_the_tasks_that_the_mistakes_start_from_are_sound(task_class):
    assert [row["length"] for row in try_out(task_class)["per_episode"]] == [2, 2]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(mistake):
    task_class, cause = MISTAKES[mistake]
    with pytest.raises(UsageError, match=cause):
        try_out(task_class)


def test_a_choice_cannot_pick_what_is_not_among_its_options():
    task = building(lambda task, scene: scene.choice("target", [task.cube]))()
    (choice,) = task.scene.choices
    with pytest.raises(UsageError, match="target"):
        choice.pick(task.dynamics.nominal_setup(), task.bowl)
