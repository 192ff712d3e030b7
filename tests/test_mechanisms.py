"""Parts, props, and the skills that press, turn and pull, on objects of a user's own."""

import math

import mujoco
import numpy as np
import pytest

from manipkit import (
    PANDA,
    SO101,
    UR5E,
    UR5E_PUSHER,
    Box,
    Button,
    Chest,
    Knob,
    MjcfObject,
    Outcome,
    Part,
    Press,
    Pull,
    TabletopTask,
    Turn,
    UsageError,
    draw_props,
    joint_position,
)
from manipkit.scene.shapes import COLORS
from manipkit.world.rollout import rollout
from manipkit.world.world import World

# Each is the inside of a fixed body, with a joint and a site that are both named "part".
WALL_BUTTON = """
<geom type="box" pos="0.25 0 0.25" size="0.01 0.05 0.25"/>
<body pos="0.22 0 0.45">
  <joint name="part" type="slide" axis="-1 0 0" range="-0.01 0" stiffness="300" damping="5" armature="0.1"/>
  <geom type="box" size="0.005 0.02 0.02" mass="0.02"/>
  <site name="part" pos="-0.005 0 0" zaxis="-1 0 0"/>
</body>"""
TABLE_BUTTON = """
<body pos="0 0 0.03">
  <joint name="part" type="slide" axis="0 0 -1" range="0 0.01" stiffness="200" damping="5" armature="0.1"/>
  <geom type="cylinder" size="0.02 0.004" mass="0.02"/>
  <site name="part" pos="0 0 0.004"/>
</body>"""
SLANTED_BUTTON = TABLE_BUTTON.replace('pos="0 0 0.03"', 'pos="0.1 0 0.1" euler="0 -35 0"')
GATE = """
<body pos="0.02 -0.06 0.025">
  <joint name="part" axis="0 0 1" range="0 60" frictionloss="0.03" damping="0.02" armature="0.001"/>
  <geom type="box" pos="0 0.04 0" size="0.006 0.04 0.015" mass="0.05"/>
  <site name="part" pos="0 0.065 0.003" xyaxes="0 1 0 -1 0 0"/>
</body>"""
TAP = """
<body pos="0 0 0.025" euler="0 0 40">
  <joint name="part" axis="0 0 -1" frictionloss="0.02" damping="0.005" armature="0.001"/>
  <geom type="box" size="0.02 0.006 0.012" mass="0.02"/>
  <site name="part"/>
</body>"""
SLIDER = """
<body pos="0 0 0.025">
  <joint name="part" type="slide" axis="0 -1 0" range="0 0.05" frictionloss="1" damping="2" armature="0.1"/>
  <geom type="box" size="0.012 0.006 0.012" mass="0.02"/>
  <site name="part"/>
</body>"""


def make_task(inside, arm_robot=UR5E, graspable=True):
    class OwnObject(TabletopTask):
        """Work the part of a user's object, which stands in the middle of the workspace."""

        robot = arm_robot

        def build(self, scene):
            mjcf = f'<mujoco><worldbody><body name="thing" pos="0.2 0.3 0">{inside}</body></worldbody></mujoco>'
            self.thing = scene.add(MjcfObject(mjcf, graspable=graspable))
            self.part = Part(self.thing, "part", "part", width=0.012)

        def reset(self, setup, rng):
            middle = np.mean(self.robot.workspace, axis=1)
            self.thing.place(setup, self.scene.base_pose(setup)[:2] + middle, rng.uniform(-0.2, 0.2))

        def instruction(self, setup):
            return "Work the part."

        def evaluate(self, state):
            return Outcome(success=np.zeros(len(state), bool))

    return OwnObject()


class Props(TabletopTask):
    """One of each prop."""

    def build(self, scene):
        self.button = scene.add(Button())
        self.knob = scene.add(Knob(size=1.2))
        self.chest = scene.add(Chest(size=1.3))
        self.parts = [self.button.cap, self.knob.dial, *self.chest.drawers]

    def reset(self, setup, rng):
        draw_props(setup, [self.button, self.knob, self.chest], rng)
        self.button.place(setup, (0.3, 0.3))
        self.knob.place(setup, (0.3, -0.3), 1.0)
        self.chest.stand_aside(setup, self.robot, rng)

    def instruction(self, setup):
        return "Look."

    def evaluate(self, state):
        return Outcome(success=np.zeros(len(state), bool))


def last_states(task, skill, seconds):
    episodes = rollout(task, skill, [0, 1], round(seconds * task.fps), "solved")
    return np.array([episode.states[-1] for episode in episodes])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("inside", "robot", "pressed"),
    [
        (TABLE_BUTTON, UR5E_PUSHER, 0.01),
        slow(TABLE_BUTTON, SO101, 0.01),
        slow(WALL_BUTTON, UR5E, -0.01),
        slow(SLANTED_BUTTON, PANDA, 0.01),
    ],
    ids=["rod", "so101", "wall-ur5e", "slanted-panda"],
)
def test_press_holds_a_users_button_down(inside, robot, pressed):
    task = make_task(inside, robot, graspable=False)
    skill = Press(task.arm, task.part)
    states = last_states(task, skill, 5)
    assert joint_position(states, task.part) == pytest.approx([pressed] * 2, abs=0.003)
    assert skill.is_done(states).all()


@pytest.mark.slow
@pytest.mark.parametrize("robot", [SO101, PANDA, UR5E], ids=lambda robot: robot.name)
@pytest.mark.parametrize(
    ("inside", "skill_type", "to", "goal", "tolerance"),
    [(GATE, Pull, None, math.radians(60), 0.1), (TAP, Turn, -2.0, -2.0, 0.1), (SLIDER, Pull, 0.03, 0.03, 0.004)],
    ids=["gate", "tap", "slider"],
)
def test_a_users_part_is_taken_to_its_goal_and_let_go(robot, inside, skill_type, to, goal, tolerance):
    task = make_task(inside, robot)
    skill = skill_type(task.arm, task.part, to=to)
    states = last_states(task, skill, 7)
    assert joint_position(states, task.part) == pytest.approx([goal] * 2, abs=tolerance)
    assert not task.arm.gripper.pad_forces(states, task.thing).any()
    assert skill.is_done(states).all()


def test_a_turn_is_named_as_the_fingers_see_it():
    task = make_task(TAP)
    setup = task.dynamics.nominal_setup()
    # The tap's axis points down, so a positive angle is clockwise from above.
    assert Turn(task.arm, task.part, to=1.0).subtask(setup) == "turn the thing clockwise"
    assert Turn(task.arm, task.part, to=-1.0).subtask(setup) == "turn the thing anticlockwise"


def test_a_parts_pose_and_velocity_are_mujocos():
    task = make_task(GATE)
    world = World(task, 1)
    world.reset_all([0])
    state = world.state.copy()
    model = task.thing.model
    data = mujoco.MjData(model)
    data.qpos = state["qpos"][0]
    data.mocap_pos = state["mocap"][0, :, :3]
    data.mocap_quat = state["mocap"][0, :, 3:]
    data.joint("part").qpos = 0.7
    data.joint("part").qvel = 2.0
    mujoco.mj_forward(model, data)
    velocity = np.empty(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, model.site("part").id, velocity, 0)

    at_zero = task.part.mechanism(state)
    assert at_zero.moved(at_zero.grip_pose, np.array([0.7]))[0, :3] == pytest.approx(data.site("part").xpos)
    state["qpos"] = data.qpos
    state["qvel"] = data.qvel
    assert task.part.position(state)[0] == pytest.approx(data.site("part").xpos)
    assert task.part.velocity(state)[0] == pytest.approx(velocity[3:])


def test_props_vary_and_their_parts_are_where_they_are_drawn_and_look_as_they_are_named():
    task = Props()
    world = World(task, 6)
    setups = world.reset_all(range(6))
    state = world.state
    model = task.chest.model
    drawn = task.dynamics.pose_scene(state)
    task.dynamics.variation.apply_appearance(state, drawn)
    palette = np.array(list(COLORS.values()))
    for index, setup in enumerate(setups):
        words = [part.description(setup).split()[0] for part in task.parts]
        assert len(set(words)) == len(words)
        for part, word in zip(task.parts, words, strict=True):
            (slot,) = drawn.slots([model.geom(part.name).id])
            errors = np.linalg.norm(palette - drawn.geoms["rgba"][index, slot, :3], axis=1)
            assert list(COLORS)[errors.argmin()] == word

    batch = world.sim.physics.batch
    handle = batch.bind("geom_xpos")[:, model.geom("chest_drawer1_handle").id]
    batch.forward()
    assert task.chest.drawers[0].position(state) == pytest.approx(handle, abs=1e-5)
    assert np.ptp(handle[:, 2]) > 0.001
    assert np.ptp(batch.expand("jnt_stiffness")[:, model.joint("button_cap").id]) > 50
    assert np.ptp(batch.expand("dof_frictionloss")[:, model.joint("knob_dial").dofadr[0]]) > 0.004


def test_mistakes_are_explained():
    slider = make_task(SLIDER)
    tap = make_task(TAP, graspable=False)
    mistakes = {
        "takes a Part": lambda: Press(slider.arm, slider.thing),
        "is a slide": lambda: Turn(slider.arm, slider.part, to=1.0),
        "to= is a position": lambda: Pull(slider.arm, slider.part, to="open"),
        "until= is a function": lambda: Press(slider.arm, slider.part, until=True),
        "has no range": lambda: Press(tap.arm, tap.part),
        "graspable=True": lambda: Turn(tap.arm, tap.part, to=1.0),
        "same body": lambda: Part(make_task(SLIDER + '<site name="off"/>').thing, "part", "off").is_hinge,
        "belongs to an MjcfObject": lambda: Part(Box(), "part", "part"),
        "size is a factor": lambda: Button(size=0.04),
        "number of drawers": lambda: Chest(drawers=9),
    }
    for message, make_mistake in mistakes.items():
        with pytest.raises(UsageError, match=message):
            make_mistake()
