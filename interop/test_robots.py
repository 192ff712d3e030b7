"""Other people's robots, from robot files."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import manipkit
from tests.helpers import BRISK

SEEDS = 50

# gym-hil's Panda carries a 2F-85. Its scene also has a floor, a block, a mocap body, lights, sensors and options.
PANDA = """
model = "gym_hil/assets/scene.xml"
joints = ["joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "joint7"]

[tcp]
site = "pinch"

[gripper]
actuator = "fingers_actuator"
pads = ["left_pad", "right_pad"]
"""
UR5E = """
model = "ogbench/manipspace/descriptions/universal_robots_ur5e/ur5e.xml"

[tcp]
site = "pinch"

[gripper]
model = "ogbench/manipspace/descriptions/robotiq_2f85/2f85.xml"
mount = "attachment_site"
pads = ["left_pad", "right_pad"]
"""


@pytest.fixture(scope="module")
def folder(published_robots):
    """The packages' files, with a robot file for each robot."""
    (published_robots / "panda.toml").write_text(PANDA)
    (published_robots / "ur5e.toml").write_text(UR5E)
    return published_robots


def their_panda(folder):
    return mujoco.MjModel.from_xml_path(str(folder / "gym_hil/assets/panda.xml"))


def their_ur5e(folder):
    descriptions = folder / "ogbench/manipspace/descriptions"
    arm = mujoco.MjSpec.from_file(str(descriptions / "universal_robots_ur5e/ur5e.xml"))
    gripper = mujoco.MjSpec.from_file(str(descriptions / "robotiq_2f85/2f85.xml"))
    gripper.option = arm.option
    arm.attach(gripper, prefix="2f85/", site="attachment_site")
    return arm.compile()


@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_the_expert_picks_and_places_with_their_gripper(name, folder):
    report = manipkit.eval("pick-place", episodes=SEEDS, settings={"robot": folder / f"{name}.toml"})
    assert report["success_rate"] >= 0.96
    assert report["invalid_episodes"] == 0


@pytest.mark.parametrize(
    ("name", "load", "pinch"), [("panda", their_panda, "pinch"), ("ur5e", their_ur5e, "2f85/pinch")]
)
def test_the_robot_is_theirs(name, load, pinch, folder):
    env = gym.make("manipkit/PickPlace-v0", robot=folder / f"{name}.toml").unwrapped
    arm = env.task.arm
    model = load(folder)
    data = mujoco.MjData(model)
    for joints in np.random.default_rng(0).uniform(arm.chain.low, arm.chain.high, (50, len(arm.chain))):
        data.qpos[: len(joints)] = joints
        mujoco.mj_kinematics(model, data)
        assert arm.chain.forward_kinematics(joints[None])[0, :3] == pytest.approx(data.site(pinch).xpos, abs=1e-5)

    assert env.model.body("arm/manipkit_base").subtreemass == pytest.approx(model.body_mass.sum(), rel=1e-4)
    assert arm.gripper.max_width == pytest.approx(0.085, abs=0.001)  # The 2F-85 is named for this.
    assert env.model.jnt_actfrcrange[arm.gripper.joint_id, 1] == pytest.approx(model.actuator_forcerange[-1, 1], 0.01)


@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_their_robots_dataset_replays(name, folder, tmp_path):
    manipkit.collect(
        "pick-place", tmp_path / "set", episodes=2, size=64, settings=BRISK | {"robot": folder / f"{name}.toml"}
    )
    assert manipkit.validate(tmp_path / "set", replay=True)["ok"]
