"""The maker's meshes in the viewer's 3D scene."""

import mujoco
import numpy as np
from mjviser.conversions import create_primitive_mesh, mujoco_mesh_to_trimesh

from manipkit.render.spatial.records import ALPHA, MESH, NOTHING
from manipkit.scene.robot_meshes import RobotMeshes
from manipkit.viewer.colors import srgb_to_linear
from manipkit.viewer.page import Page


class RobotMeshesView:
    """Shows the maker's geoms on the robot's bodies. They are sent to the browser once, and not for each episode."""

    def __init__(self, page: Page, robot_meshes: RobotMeshes, shown_model: mujoco.MjModel) -> None:
        """Add the geoms to the page, and hide what they replace in `shown_model`, which is the view's own copy."""
        self._frames = {}
        for substitute, source_ids in zip(robot_meshes.substitutes, robot_meshes.source_ids, strict=True):
            shown_model.geom_rgba[substitute.replaced_ids, ALPHA] = 0
            body = int(substitute.geoms["body_id"][0])
            frame_name = f"/robot_meshes/{body}"
            self._frames[body] = page.scene.add_frame(frame_name, show_axes=False)
            for geom, source_id in zip(substitute.geoms, source_ids.tolist(), strict=True):
                to_trimesh = mujoco_mesh_to_trimesh if geom["type"] == MESH else create_primitive_mesh
                mesh = to_trimesh(robot_meshes.makers_model, source_id)
                if geom["texture"] == NOTHING:
                    linear_rgba = np.append(srgb_to_linear(geom["rgba"][:ALPHA]), geom["rgba"][ALPHA])
                    mesh.visual.vertex_colors = (255 * linear_rgba).astype(np.uint8)
                page.scene.add_mesh_trimesh(f"{frame_name}/{source_id}", mesh, position=geom["pos"], wxyz=geom["quat"])

    def update(self, data: mujoco.MjData) -> None:
        """Move the geoms to where the bodies are."""
        for body, frame in self._frames.items():
            frame.position = data.xpos[body]
            frame.wxyz = data.xquat[body]
