"""Measures the renderer against `mujoco.Renderer` on Mesa, and what a camera costs an env.

A frame has colour, depth and ids. Mesa needs OSMesa (Debian's libosmesa6), and draws with no shadows, reflections or
multisampling.
"""

import os

# MuJoCo chooses its GL backend when it is imported.
os.environ.update(MUJOCO_GL="osmesa", PYOPENGL_PLATFORM="osmesa", MANIPKIT_THREADS="1")

import statistics

import gymnasium as gym
import mujoco

import manipkit
from benchmarks.arm import ExpertMotion, make_envs
from benchmarks.measure import timed
from benchmarks.meshes import knobbly_ball
from manipkit.scene.arena import MOUNT_BODY

ROUNDS = 5
OUR_FRAMES = 128
MESA_FRAMES = 8
MESHES = 4
CAMERA = "bench"


def cabinet_scene(triangles):
    """Give the model and data of the cabinet task, with a MuJoCo camera where its base camera is.

    Args:
        triangles: About how many triangles to add, as four meshes on the table. With 0 there are no meshes.
    """
    env = gym.make("manipkit/OpenCabinet-v0").unwrapped
    env.reset(seed=0)
    workcell = env.task.dynamics.workcell
    spec = workcell.scene_model.spec
    camera_pose = workcell.camera_rig.cameras["base_camera"].mounted_pose()
    spec.body(MOUNT_BODY).add_camera(name=CAMERA, pos=camera_pose[:3], quat=camera_pose[3:], fovy=90)
    if triangles:
        _add_meshes(spec, triangles)
    spec.visual.quality.offsamples = 0
    spec.visual.quality.shadowsize = 0

    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = env.data.qpos
    mujoco.mj_forward(model, data)
    return model, data


def _add_meshes(spec, triangles):
    vertices, faces = knobbly_ball(triangles / MESHES)
    for number in range(MESHES):
        name = f"ball{number}"
        row, column = divmod(number, 2)
        position = (-0.1 + 0.15 * column, 0.05 + 0.16 * row, 0.8)
        spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, pos=position, contype=0, conaffinity=0)


def draw_with_mesa(renderer, data, frames):
    """Draw frames with `mujoco.Renderer`, which takes one pass each for colour, depth and ids."""
    select_color = renderer.disable_segmentation_rendering
    select_depth = renderer.enable_depth_rendering
    select_ids = renderer.enable_segmentation_rendering
    for _ in range(frames):
        for select_pass in (select_color, select_depth, select_ids):
            select_pass()
            renderer.update_scene(data, CAMERA)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0
            renderer.render()


def compare_with_mesa(width, height, triangles=0):
    """Print both renderers' frames per CPU-second."""
    model, data = cabinet_scene(triangles)
    ours = manipkit.Renderer(model)
    our_seconds = []
    mesa_seconds = []
    with mujoco.Renderer(model, height, width) as mesa:
        for _ in range(1 + ROUNDS):
            our_seconds.append(timed(ours.render, [data] * OUR_FRAMES, CAMERA, width, height).cpu_s)
            mesa_seconds.append(timed(draw_with_mesa, mesa, data, MESA_FRAMES).cpu_s)

    # The first round compiles kernels and shaders, so it does not count.
    our_rate = OUR_FRAMES / statistics.median(our_seconds[1:])
    mesa_rate = MESA_FRAMES / statistics.median(mesa_seconds[1:])
    print(
        f"{width} x {height}, {model.nmeshface:,} triangles: "
        f"{our_rate:,.0f} against {mesa_rate:,.0f}, {our_rate / mesa_rate:.0f}x"
    )


def compare_with_state_alone(state_id, visual_id, label, **visual_settings):
    """Print the step rate of an env with a camera, as a share of the rate of the same task without one."""
    state_envs = make_envs(state_id, threads=1)
    motion = ExpertMotion(state_envs)
    visual_envs = make_envs(visual_id, threads=1, **visual_settings)
    shares = [motion.time_on_env(state_envs).cpu_s / motion.time_on_env(visual_envs).cpu_s for _ in range(ROUNDS)]
    print(f"{visual_id}, {label}: {statistics.median(shares):.0%} of the rate with state alone")


def main():
    """Compare the renderers, and then measure the cost of one camera in each task."""
    compare_with_mesa(128, 128)
    compare_with_mesa(320, 200)
    compare_with_mesa(128, 128, triangles=100_000)

    for env_id in ("manipkit/PushPuck-v0", "manipkit/OpenCabinet-v0"):
        for camera in ("base_camera", "hand_camera"):
            compare_with_state_alone(env_id, env_id, f"rgbd from {camera}", obs_mode="rgbd", cameras=[camera])
    for width, height in ((128, 128), (320, 200)):
        size = {"width": width, "height": height}
        label = f"{width} x {height}"
        compare_with_state_alone("manipkit/LiftBottleState-v0", "manipkit/LiftBottle-v0", label, camera_cfgs=size)


if __name__ == "__main__":
    main()
