"""The SO-101's datasets and units, against the classes with which LeRobot drives the real arm. No port is opened."""

import json

import gymnasium as gym
import numpy as np
import pytest
from lerobot.cameras.opencv import OpenCVCameraConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.envs.factory import make_env
from lerobot.robots.bi_so_follower import BiSOFollower, BiSOFollowerConfig
from lerobot.robots.so_follower import SOFollower, SOFollowerConfig, SOFollowerRobotConfig
from lerobot.scripts.lerobot_record import DatasetRecordConfig
from lerobot.utils.feature_utils import hw_to_dataset_features
from lerobot_env_manipkit import ManipkitEnv

import manipkit
from tests.helpers import BRISK

WEBCAM = OpenCVCameraConfig(index_or_path=0, fps=30, width=640, height=480)
NO_PORT = "unused"
RADIANS_PER_COUNT = 2 * np.pi / 4096
# The least and the most counts of each motor of one made-up arm. Few lie evenly about the middle of a turn.
RANGES = {
    "shoulder_pan": (760, 3200),
    "shoulder_lift": (850, 3130),
    "elbow_flex": (900, 3060),
    "wrist_flex": (1010, 3150),
    "wrist_roll": (0, 4095),
    "gripper": (2030, 3480),
}


def one_arm(folder, **options):
    cameras = {"front": WEBCAM, "wrist": WEBCAM}
    return SOFollower(SOFollowerRobotConfig(port=NO_PORT, id="arm", calibration_dir=folder, cameras=cameras, **options))


def two_arms(folder):
    arm = SOFollowerConfig(port=NO_PORT, cameras={"wrist": WEBCAM})
    config = BiSOFollowerConfig(
        left_arm_config=arm, right_arm_config=arm, cameras={"front": WEBCAM}, calibration_dir=folder
    )
    return BiSOFollower(config)


def essentials(feature):
    return feature["dtype"], tuple(feature["shape"]), list(feature["names"])


@pytest.mark.parametrize(("robot", "make_real"), [("so101", one_arm), ("so101-dual", two_arms)])
def test_a_default_dataset_has_what_lerobot_records_of_the_real_robot(robot, make_real, tmp_path):
    settings = {"robot": robot, "max_episode_steps": 10}
    manipkit.collect("pick-place", tmp_path / "set", episodes=1, settings=BRISK | settings, workers=1)
    dataset = LeRobotDataset("local/ours", root=tmp_path / "set")
    real = make_real(tmp_path)
    declared = hw_to_dataset_features(real.action_features, "action")
    declared |= hw_to_dataset_features(real.observation_features, "observation")

    assert (dataset.fps, dataset.meta.robot_type) == (DatasetRecordConfig.fps, real.name)
    assert set(dataset.meta.camera_keys) == {name for name in declared if "images" in name}
    for name, feature in declared.items():
        assert essentials(dataset.features[name]) == essentials(feature), name
    row = dataset[9]
    assert {tuple(row[name].shape) for name in dataset.meta.camera_keys} == {(3, 480, 640)}


@pytest.mark.parametrize("joint_units", ["degrees", "normalized"])
def test_calibrated_readings_and_actions_are_those_of_lerobots_motor_bus(joint_units, tmp_path):
    motors = {
        name: {"id": index + 1, "drive_mode": 0, "homing_offset": 100 * index, "range_min": low, "range_max": high}
        for index, (name, (low, high)) in enumerate(RANGES.items())
    }
    (tmp_path / "arm.json").write_text(json.dumps(motors))
    bus = one_arm(tmp_path, use_degrees=joint_units == "degrees").bus
    env = gym.make("manipkit/PickPlace-v0", calibration=tmp_path / "arm.json", joint_units=joint_units, dr_scale=0)
    env.reset(seed=0)
    model = env.unwrapped.model
    names = [model.joint(joint).name.partition("/")[2] for joint in range(model.njnt)]
    joints = [model.joint(names.index(name)) for name in RANGES]

    def counts():
        """A joint's zero is the middle of its range, and the gripper's range begins where the jaw closes."""
        angles = np.array([env.unwrapped.data.qpos[joint.qposadr[0]] for joint in joints])
        angles[-1] -= np.radians(-10)
        zeros = np.mean(list(RANGES.values()), axis=1)
        zeros[-1] = RANGES["gripper"][0]
        return zeros + angles / RADIANS_PER_COUNT

    for action in ([60, -40, -30, 50, -80, 70], [-70, -20, -60, -45, 55, 15]):
        for _ in range(60):
            observation, *_ = env.step(np.float32(action))
            expected = bus._normalize(dict(enumerate(counts().round().astype(int).tolist(), 1)))
            # The two may differ by a count, which is under 0.1 in any unit.
            np.testing.assert_allclose(observation["agent_pos"], list(expected.values()), atol=0.11)
        # The arm has settled where the real one would be sent, but for its sag and its friction.
        sent = bus._unnormalize(dict(enumerate(action, 1)))
        np.testing.assert_allclose(counts(), list(sent.values()), atol=np.radians(4) / RADIANS_PER_COUNT)


@pytest.mark.parametrize(
    ("settings", "fps", "control_mode"),
    [({}, 30, "position"), ({"action_mode": "ee_pose", "fps": 15}, 15, "eef_pose"), ({"robot": "panda"}, 20, "delta")],
)
def test_the_plug_in_states_the_rate_and_the_meaning_of_the_actions(settings, fps, control_mode):
    config = ManipkitEnv(task="pick-place", settings=settings, size="32")
    ((env,),) = (each.values() for each in make_env(config, n_envs=1).values())
    ours = gym.make("manipkit/PickPlace-v0", **settings)
    described = env.descriptor
    assert (described.fps, described.control_mode, described.max_episode_steps) == (fps, control_mode, 40 * fps)
    assert described.action_feature.names == ours.unwrapped.task.dynamics.action.names
