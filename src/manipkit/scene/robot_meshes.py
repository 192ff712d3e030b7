"""Decides which geoms of the maker's model are drawn in place of which of the robot's own shapes."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.records import MESH
from manipkit.render.spatial.scene import VISIBLE_GROUPS
from manipkit.render.spatial.substitution import Substitute, Substitution
from manipkit.robots.arm import ArmParts
from manipkit.robots.linkage import Linkage
from manipkit.robots.linkage_matching import JointPair, MismatchError, match_arm
from manipkit.robots.makers_model import MakersModel, load_makers_model
from manipkit.robots.robot import Robot
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.scene.model import SceneModel
from manipkit.sensors.cameras import Camera, read_camera

_WORLD_BODY = 0
_DOWN = np.array([0.0, 0.0, -1.0])
_CAMERA_GEOM_PREFIX = "camera"
_FLANGE_TOLERANCE_M = 0.002
_PLACE_TOLERANCE_M = 0.005

# A geom is in a camera's way if it comes this near to the eye, or fills this share of the image.
_CAMERA_CLEARANCE_M = 0.02
_BLINDING_SHARE = 0.4
_RAY_STEPS = np.linspace(-1, 1, 7)


class _Part(NamedTuple):
    """A rigid part of the robot, as each of the two models has it."""

    our_bodies: np.ndarray
    their_geoms: np.ndarray
    """`GEOM` records of the maker's model."""


class RobotMeshes:
    """The maker's geoms, each fixed to a body of a scene's robot. The scene's model is not changed.

    Attributes:
        makers_model: The compiled model that the geoms come from.
        substitutes: For each part of the robot that the maker's model has too, what is drawn and what is left out.
        source_ids: For each of those, the ids that its geoms have in the maker's model.
    """

    def __init__(self, bundle: Asset, file_name: str, scene_model: SceneModel, robot: Robot) -> None:
        """Lay the maker's model over each of the robot's arms.

        Args:
            bundle: The maker's model, as `bundle_makers_model` gives it.
            file_name: What errors call the file.
            scene_model: The compiled scene.
            robot: The robot in that scene.

        Raises:
            UsageError: The model cannot be compiled, is of another robot, or has nothing to draw.
        """
        makers = load_makers_model(bundle, file_name)
        self.makers_model = makers.model
        self.substitutes: list[Substitute] = []
        self.source_ids: list[np.ndarray] = []
        tool_cameras = [
            read_camera(name, settings) for name, settings in robot.cameras.items() if settings.get("mount") == "tool"
        ]
        for arm in scene_model.arms:
            try:
                overlay = _ArmOverlay(scene_model, arm, makers)
            except MismatchError as mismatch:
                raise UsageError(
                    f"robot_meshes: {file_name} is a model of another robot than this task's: {mismatch}. "
                    "Give the maker's model of this robot, or set `robot` to the one that the file describes."
                ) from None
            for part in overlay.parts(tool_cameras):
                self.substitutes.append(overlay.substitute(part))
                self.source_ids.append(part.their_geoms["id"])
        if not self.substitutes:
            raise UsageError(
                f"robot_meshes: The robot in {file_name} has nothing to draw. Give a model with geoms in groups 0 to 2."
            )

    def substitution(self, model: mujoco.MjModel) -> Substitution:
        """Prepare to draw the scene's model, or a single env's copy of it, with the maker's geoms."""
        return Substitution(model, self.makers_model, self.substitutes)


class _ArmOverlay:
    """The maker's model, posed so that it lies on one of the robot's arms."""

    def __init__(self, scene_model: SceneModel, arm: ArmParts, makers: MakersModel) -> None:
        self._is_robot = scene_model.is_robot
        self._their_geoms = makers.geoms
        self._ours = Linkage(scene_model.model)
        self._theirs = Linkage(makers.model)
        self._match = match_arm(self._ours, arm.joint_ids.tolist(), self._theirs)

        tcp = self._ours.data.site(arm.tcp_site)
        self._tcp_body = int(scene_model.model.site(arm.tcp_site).bodyid[0])
        self._tcp_position = tcp.xpos
        self._approach = tcp.xmat.reshape(3, 3)[:, 2]

    def parts(self, tool_cameras: Sequence[Camera]) -> list[_Part]:
        """List the parts that the maker's model can stand in for. All others keep the robot's own shapes."""
        base = self._base()
        parts = [base] if self._stands_as_ours(base) else []
        parts += map(self._link, self._match.arm[:-1])
        for part in self._wrist_and_hand():
            parts.append(self._without_obstacles(part, tool_cameras))
        if self._has_same_hand():
            parts += map(self._link, self._match.fingers or ())
        return [part for part in parts if len(part.their_geoms) and len(self._geoms_of(part.our_bodies))]

    def substitute(self, part: _Part) -> Substitute:
        """Fix a part's geoms to our body. They take the id of a geom of that body, for the segmentation."""
        replaced = self._shapes_of(part.our_bodies)
        stand_in = replaced[0] if len(replaced) else self._geoms_of(part.our_bodies)[0]
        body = self._ours.model.geom_bodyid[stand_in]
        in_body = poses.to_frame(self._ours.body_poses(body), self._theirs.geom_poses(part.their_geoms["id"]))

        geoms = part.their_geoms.copy()
        geoms["id"] = stand_in
        geoms["body_id"] = body
        geoms["pos"] = in_body[:, :3]
        geoms["quat"] = in_body[:, 3:]
        return Substitute(geoms, replaced)

    def _link(self, pair: JointPair) -> _Part:
        their_bodies = np.flatnonzero(self._theirs.link_of_body == pair.theirs)
        return _Part(np.flatnonzero(self._ours.link_of_body == pair.ours), self._visual_geoms(their_bodies))

    def _base(self) -> _Part:
        """Give what carries the first link. A floor, a table or a stand that is fixed to the same world is left out."""
        first = self._match.arm[0]
        our_bodies = self._ours.link_bodies(_carrier(self._ours.model, first.ours))
        our_bodies = our_bodies[self._is_robot[our_bodies]]
        their_base = _carrier(self._theirs.model, first.theirs)
        if their_base != _WORLD_BODY:
            return _Part(our_bodies, self._visual_geoms(self._theirs.link_bodies(their_base)))

        # A model that was converted from a URDF has its base in the world itself, where a scene's furniture is too.
        geoms = self._visual_geoms(np.array([_WORLD_BODY]))
        centers = self._theirs.geom_poses(geoms["id"])[:, :3]
        shapes = self._shapes_of(our_bodies)
        distances = np.linalg.norm(centers[:, None] - self._ours.data.geom_xpos[shapes], axis=2)
        is_at_our_base = (distances < self._ours.model.geom_rbound[shapes]).any(axis=1)
        return _Part(our_bodies, geoms[is_at_our_base & (geoms["type"] == MESH)])

    def _stands_as_ours(self, base: _Part) -> bool:
        """Say whether their base is as tall as ours. Otherwise it would float above the table, or sink into it."""
        first = self._match.arm[0]
        our_pose = self._ours.body_poses(_carrier(self._ours.model, first.ours))
        their_pose = self._theirs.body_poses(_carrier(self._theirs.model, first.theirs))
        return self._is_level(base, our_pose[:3], their_pose[:3], _DOWN)

    def _wrist_and_hand(self) -> list[_Part]:
        """Split the last link at the flange, and leave out their hand if it is not the one that the robot has."""
        wrist = self._match.arm[-1]
        link = self._link(wrist)
        hand_bodies = self._hand_bodies()
        if not len(self._shapes_of(hand_bodies)):  # The last link is itself the palm, as on the SO-101.
            has_other_hand = self._theirs.children(wrist.theirs) and not self._has_same_hand()
            return [] if has_other_hand else [link]

        flange = self._ours.body_poses(hand_bodies[0])[:3]
        geoms = link.their_geoms
        geom_heights = (self._theirs.geom_poses(geoms["id"])[:, :3] - flange) @ self._approach
        body_heights = (self._theirs.body_poses(geoms["body_id"])[:, :3] - flange) @ self._approach
        is_mounted = geoms["body_id"] != self._theirs.model.jnt_bodyid[wrist.theirs]
        is_hand = (geom_heights > _FLANGE_TOLERANCE_M) | (is_mounted & (body_heights > -_FLANGE_TOLERANCE_M))

        parts = [_Part(np.setdiff1d(link.our_bodies, hand_bodies), geoms[~is_hand])]
        if self._has_same_hand():
            parts.append(_Part(hand_bodies, geoms[is_hand]))
        return parts

    def _hand_bodies(self) -> np.ndarray:
        """Give our bodies that are bolted to the last link's own body and carry the TCP, from the flange outwards."""
        model = self._ours.model
        wrist_body = model.jnt_bodyid[self._match.arm[-1].ours]
        if self._tcp_body == wrist_body:
            return np.array([], int)
        hand = self._tcp_body
        while model.body_parentid[hand] != wrist_body:
            hand = model.body_parentid[hand]
        return self._ours.link_bodies(hand)

    def _has_same_hand(self) -> bool:
        """Say whether both hands have fingers that move alike. A rod cannot be told from any other rigid tool."""
        fingers = self._match.fingers
        return bool(fingers) and all(map(self._is_in_place, fingers or ()))

    def _is_in_place(self, finger: JointPair) -> bool:
        """Say whether their finger is as far from the flange as ours. The axis of a slide does not show that."""
        if self._ours.is_hinge(finger.ours):
            return True
        our_root = self._ours.axis(finger.ours).point
        their_root = self._theirs.axis(finger.theirs).point
        return self._is_level(self._link(finger), our_root, their_root, self._approach)

    def _is_level(self, part: _Part, our_origin: np.ndarray, their_origin: np.ndarray, direction: np.ndarray) -> bool:
        """Say whether the two models put a part equally far in a direction.

        One model may have the part's origin elsewhere, or show less of the part. So it is enough that either the
        origins or the far ends agree.
        """
        origin_gap = (their_origin - our_origin) @ direction
        their_end = _farthest(self._theirs, part.their_geoms["id"], direction)
        our_end = _farthest(self._ours, self._geoms_of(part.our_bodies), direction)
        return bool(abs(origin_gap) < _PLACE_TOLERANCE_M or abs(their_end - our_end) < _PLACE_TOLERANCE_M)

    def _without_obstacles(self, part: _Part, tool_cameras: Sequence[Camera]) -> _Part:
        """Leave out the geoms that would blind a camera on the tool, such as a camera of the maker's own."""
        theirs = self._theirs
        geom_ids = part.their_geoms["id"]
        is_obstacle = np.zeros(len(geom_ids), bool)
        for camera in tool_cameras:
            camera_pose = poses.from_frame(self._ours.body_poses(self._tcp_body), camera.mounted_pose())
            for index, geom in enumerate(geom_ids):
                is_near = _distance(theirs, geom, camera_pose[:3]) < _CAMERA_CLEARANCE_M
                if is_near or _blinds(theirs, geom, camera, camera_pose):
                    is_obstacle[index] = True

        # A camera's mount may be printed in one piece with a jaw. Then the part keeps our shapes, so as to have a jaw.
        if any(_distance(theirs, geom, self._tcp_position) < _PLACE_TOLERANCE_M for geom in geom_ids[is_obstacle]):
            is_obstacle[:] = True
        return _Part(part.our_bodies, part.their_geoms[~is_obstacle])

    def _visual_geoms(self, their_bodies: np.ndarray) -> np.ndarray:
        """Give the records of the geoms that show these bodies. Some models leave their collision shapes visible."""
        model = self._theirs.model
        geoms = self._their_geoms[np.isin(self._their_geoms["body_id"], their_bodies)]
        collides = (model.geom_contype | model.geom_conaffinity)[geoms["id"]] != 0
        has_visual_mesh = (geoms["type"][~collides] == MESH).any()
        return geoms[~collides] if has_visual_mesh else geoms

    def _geoms_of(self, our_bodies: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self._ours.model.geom_bodyid, our_bodies))

    def _shapes_of(self, our_bodies: np.ndarray) -> np.ndarray:
        """Give the ids of the drawn geoms of our bodies, but for those of a camera, which always stays."""
        model = self._ours.model
        shapes = []
        for geom in self._geoms_of(our_bodies):
            _, _, name = model.geom(geom).name.rpartition("/")
            if model.geom_group[geom] in VISIBLE_GROUPS and not name.startswith(_CAMERA_GEOM_PREFIX):
                shapes.append(geom)
        return np.array(shapes, int)


def _carrier(model: mujoco.MjModel, joint: int) -> int:
    """Give the body relative to which a joint moves."""
    return int(model.body_parentid[model.jnt_bodyid[joint]])


def _farthest(linkage: Linkage, geoms: np.ndarray, direction: np.ndarray) -> float:
    """Give how far geoms reach in a direction. A mesh counts by its vertices, and a primitive by its bounding box."""
    model = linkage.model
    farthest = -math.inf
    for geom, pose in zip(geoms, linkage.geom_poses(geoms), strict=True):
        in_geom = poses.rotate(poses.inverse(pose[3:]), direction)
        if model.geom_type[geom] == MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            reach = (model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] @ in_geom).max()
        else:
            reach = model.geom_aabb[geom, 3:] @ np.abs(in_geom)
        farthest = max(farthest, pose[:3] @ direction + reach)
    return farthest


def _distance(linkage: Linkage, geom: int, point: np.ndarray) -> float:
    """Estimate the metres from a point to a geom's surface, by rays in all directions."""
    all_around = np.array([ray for ray in itertools.product(_RAY_STEPS, repeat=3) if np.abs(ray).max() == 1])
    return float(_ray_distances(linkage, geom, poses.pose(point, (1, 0, 0, 0)), all_around).min())


def _blinds(linkage: Linkage, geom: int, camera: Camera, camera_pose: np.ndarray) -> bool:
    """Say whether a geom hides much of what a camera should see."""
    half_height = math.tan(camera.fov / 2)
    half_width = half_height * camera.width / camera.height
    in_view = np.array([(half_width * x, half_height * y, -1) for x, y in itertools.product(_RAY_STEPS, repeat=2)])
    hidden_share = np.isfinite(_ray_distances(linkage, geom, camera_pose, in_view)).mean()
    return bool(hidden_share > _BLINDING_SHARE)


def _ray_distances(linkage: Linkage, geom: int, frame: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Give the metres at which each of a frame's (rays, 3) directions meets a geom, or infinity."""
    model = linkage.model
    data = linkage.data
    frame = poses.to_frame(linkage.placement, frame)
    origin = frame[:3]
    shape = (data.geom_xpos[geom], data.geom(geom).xmat, model.geom_size[geom])
    geom_type = model.geom_type[geom]
    distances = []
    for direction in poses.rotate(frame[3:], rays / np.linalg.norm(rays, axis=1, keepdims=True)):
        if geom_type == MESH:
            distance = mujoco.mj_rayMesh(model, data, geom, origin, direction)
        else:
            distance = mujoco.mju_rayGeom(*shape, origin, direction, geom_type)
        distances.append(distance if distance >= 0 else math.inf)
    return np.array(distances)
