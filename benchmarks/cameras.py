"""Frames per CPU-second with colour, depth and ids, against `mujoco.Renderer` on Mesa, and what a camera costs an env.

Mesa needs OSMesa (Debian's libosmesa6). It draws with no shadows, reflections or multisampling.
"""

import os

os.environ.update(MUJOCO_GL="osmesa", PYOPENGL_PLATFORM="osmesa", MANIPKIT_THREADS="1")

import statistics

import gymnasium as gym
import mujoco

import manipkit
from benchmarks.arm import Motion, make, timed
from benchmarks.meshes import knobbly_ball
from manipkit.robots import cell

ROUNDS, BATCH = 5, 128


def scene(triangles):
    """The cabinet task from its base camera, with four meshes on the table if asked."""
    env = gym.make("manipkit/OpenCabinet-v0").unwrapped
    env.reset(seed=0)
    spec, pose = env.task.rig.spec, env.task.observer.cameras["base_camera"].mounted_pose()
    spec.body(cell.BASE).add_camera(name="bench", pos=pose[:3], quat=pose[3:], fovy=90)
    for number in range(4 * bool(triangles)):
        vertices, faces = knobbly_ball(triangles / 4)
        spec.add_mesh(name=f"ball{number}", uservert=vertices.ravel(), userface=faces.ravel())
        place = (-0.1 + 0.15 * (number % 2), 0.05 + 0.16 * (number // 2), 0.8)
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=f"ball{number}", pos=place, contype=0, conaffinity=0
        )
    spec.visual.quality.offsamples = spec.visual.quality.shadowsize = 0
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = env.data.qpos
    mujoco.mj_forward(model, data)
    return model, data


def mesa_frame(renderer, data):
    for switch in (
        renderer.disable_segmentation_rendering,
        renderer.enable_depth_rendering,
        renderer.enable_segmentation_rendering,
    ):
        switch()
        renderer.update_scene(data, "bench")
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = renderer.scene.flags[
            mujoco.mjtRndFlag.mjRND_REFLECTION
        ] = 0
        renderer.render()


def compare(width, height, triangles=0):
    model, data = scene(triangles)
    ours = manipkit.Renderer(model)
    with mujoco.Renderer(model, height, width) as mesa:
        rounds = [
            (
                timed(lambda: ours.render([data] * BATCH, "bench", width, height))[0] / BATCH,
                timed(lambda: [mesa_frame(mesa, data) for _ in range(8)])[0] / 8,
            )
            for _ in range(ROUNDS + 1)
        ][1:]
    mine, theirs = (1 / statistics.median(each) for each in zip(*rounds, strict=True))
    print(f"{width} x {height}, {model.nmeshface:,} triangles: {mine:,.0f} against {theirs:,.0f}, {mine / theirs:.0f}x")


def cost_of_a_camera(state_id, visual_id, label, **settings):
    motion, visual = Motion(make(state_id, 1)), make(visual_id, 1, **settings)
    share = statistics.median(motion.on_env(motion.envs)[0] / motion.on_env(visual)[0] for _ in range(ROUNDS))
    print(f"{visual_id}, {label}: {share:.0%} of the rate with state alone")


def main():
    compare(128, 128), compare(320, 200), compare(128, 128, 100_000)
    for env_id in "manipkit/PushPuck-v0", "manipkit/OpenCabinet-v0":
        for camera in "base_camera", "hand_camera":
            cost_of_a_camera(env_id, env_id, f"rgbd from {camera}", obs_mode="rgbd", cameras=[camera])
    for width, height in (128, 128), (320, 200):
        sizes = {"width": width, "height": height}
        cost_of_a_camera(
            "manipkit/LiftBottleState-v0", "manipkit/LiftBottle-v0", f"{width} x {height}", camera_cfgs=sizes
        )


if __name__ == "__main__":
    main()
