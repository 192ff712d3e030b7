"""Draws the docs' figures of the arm tasks, the robots, the rooms, the items, the observation modes and a scanned room.

It needs Matplotlib.

python -m examples.figures [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import manipkit
from examples.splat_room import room, write

# A colour for each id of a segmentation.
PALETTE = np.random.default_rng(3).random((100, 3))
# The point clouds leave out the floor, by showing only what is higher than this.
MIN_POINT_HEIGHT_M = 0.7
KIND_COLORS = "red orange blue red green purple black yellow blue white pink green orange".split()  # noqa: SIM905


def play(name, steps, seed=0, **settings):
    """Let the expert take some steps in the env `manipkit/NAME`, and return the env and its last observation."""
    env = gym.make(f"manipkit/{name}", **settings)
    observation, _ = env.reset(seed=seed)
    expert = manipkit.expert_for(env)
    for _ in range(steps):
        observation, *_ = env.step(expert())
    return env, observation


def draw_tasks():
    """Draw the three arm tasks side by side, each part of the way through an episode."""
    images = []
    for name, steps, seed in (("PushPuck-v1", 24, 0), ("OpenCabinet-v1", 100, 1), ("LiftBottle-v1", 90, 5)):
        env, _ = play(name, steps, seed)
        images.append(env.render()[:, 60:-60])
    return Image.fromarray(np.hstack(images))


def draw_robots():
    """Draw the four robots side by side, each while it carries an object."""
    images = []
    for robot in ("so101", "so101-dual", "panda", "ur5e"):
        env, _ = play("PickPlace-v0", 190 if robot.startswith("so101") else 135, seed=1, robot=robot, dr_scale=None)
        images.append(env.render()[:, 80:-80])
    return Image.fromarray(np.hstack(images))


def draw_rooms():
    """Draw the front camera's image in fifty seeds of `pick-place`, each some way into its episode."""
    envs = gym.make_vec("manipkit/PickPlace-v0", 50)
    envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    for _ in range(120):
        envs.step(expert())
    front = envs.task.observer.camera_streams(None)["observation.images.front"]
    thumbnails = [np.asarray(Image.fromarray(image).reduce(3)) for image in front.draw(envs.world.state)]
    return Image.fromarray(np.vstack([np.hstack(thumbnails[start : start + 5]) for start in range(0, 50, 5)]))


class EveryKind(manipkit.SuiteTask):
    """Shows one item of each kind, in two rows on the table."""

    robot = manipkit.UR5E

    def build(self, scene):
        self.items = [
            scene.add(manipkit.Item(kind, color)) for kind, color in zip(manipkit.KINDS, KIND_COLORS, strict=True)
        ]
        scene.start_tcp_at((0.35, 0.0, 0.2))  # From here, the arm casts no shadow on the items.
        view = {"eye": (0.95, 0.0, 1.25), "target": (0.2, 0.0, 0.73), "fov": 0.33, "width": 1500, "height": 560}
        scene.camera("kinds", **view)

    def reset(self, setup, rng):
        graspable_count = len(manipkit.GRASPABLE)
        for number, item in enumerate(self.items[:graspable_count]):
            item.place(setup, (0.3, -0.3 + 0.075 * number), yaw=2.7 if item.kinds == ("pen",) else 1.2)
        for number, item in enumerate(self.items[graspable_count:]):
            item.place(setup, (0.1, -0.285 + 0.19 * number), yaw=np.pi / 2)

    def instruction(self, setup):
        return "Look at the items."

    def evaluate(self, state):
        return manipkit.Outcome(success=np.zeros(len(state), bool))


def draw_kinds():
    """Draw one item of each kind, at the size that suits the UR5e."""
    manipkit.register("every-kind", seconds=1)(EveryKind)
    env = gym.make("manipkit/EveryKind-v0", obs_mode="rgbd", cameras=["kinds"], dr_scale=None)
    observation, _ = env.reset(seed=0)
    return Image.fromarray(observation["image"]["kinds"]["rgb"])


def draw_modes():
    """Make a figure that shows one state of the cabinet task in every channel of the visual observation modes."""
    figure = Figure((10, 5.4), layout="constrained")
    images = _channel_images()
    for place, (title, image) in enumerate(images.items(), start=1):
        figure.add_subplot(2, 4, place, title=title).imshow(image)

    cloud = _observe_cabinet("pointcloud+robot_seg")["pointcloud"]
    x, y, z, w = cloud["xyzw"].T
    shown = (w > 0) & (z > MIN_POINT_HEIGHT_M)
    point_colors = {
        "pointcloud": cloud["rgb"] / 255,
        "pointcloud: robot_seg": np.where(cloud["robot_seg"], PALETTE[2], PALETTE[0]),
    }
    for place, (title, colors) in enumerate(point_colors.items(), start=len(images) + 1):
        axes = figure.add_subplot(2, 4, place, title=title, projection="3d")
        axes.scatter(x[shown], y[shown], z[shown], c=colors[shown], s=0.3, linewidths=0, depthshade=False)
        axes.view_init(25, 150)
        axes.set_aspect("equal")
        axes.set_box_aspect(axes.get_box_aspect(), zoom=1.45)

    for axes in figure.axes:
        axes.set_axis_off()
    return figure


def _observe_cabinet(obs_mode):
    camera_cfgs = {"add_segmentation": True, "width": 256, "height": 256}
    _, observation = play("OpenCabinet-v0", 80, obs_mode=obs_mode, camera_cfgs=camera_cfgs)
    return observation


def _channel_images():
    """Give an image of each of the base camera's channels, by its title."""
    positions = _observe_cabinet("image")["image"]["base_camera"]["Position"][..., :3]
    rgbd = _observe_cabinet("rgbd+robot_seg")["image"]["base_camera"]
    return {
        "rgbd: rgb, and image: Color": rgbd["rgb"],
        "rgbd: depth": np.where(rgbd["depth"] > 0, rgbd["depth"].clip(0, 1.2), np.nan),
        "image: Position": (positions * [1, 1, -1] + [0.5, 0.5, 0]).clip(0, 1),
        "robot_seg": rgbd["robot_seg"],
        "Segmentation: parts": PALETTE[rgbd["Segmentation"][..., 0]],
        "Segmentation: links": PALETTE[rgbd["Segmentation"][..., 1]],
    }


def draw_scanned_room():
    """Draw the lift inside a generated scan: the overview, and then each camera's colour above its depth."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "room.ply")
        write(path, *room(1_000_000))
        size = {"width": 320, "height": 240}
        env, observation = play("LiftBottle-v0", 25, seed=5, splat=path, obs_mode="rgbd", camera_cfgs=size)

    columns = [env.render()]
    for channels in observation["image"].values():
        # Depth fades from white at the camera to black at 5 m.
        brightness = (255 * (1 - channels["depth"] / 5)).clip(0, 255).astype(np.uint8)
        columns.append(np.vstack([channels["rgb"], brightness.repeat(3, axis=2)]))
    return Image.fromarray(np.hstack(columns))


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "docs")
    draw_tasks().save(out / "arm-tasks.jpg", quality=90)
    draw_robots().save(out / "robots.jpg", quality=88)
    draw_rooms().save(out / "rooms.jpg", quality=80)
    draw_kinds().save(out / "kinds.jpg", quality=88)
    draw_modes().savefig(out / "modes.jpg", dpi=110)
    draw_scanned_room().save(out / "splats.jpg", quality=88)
