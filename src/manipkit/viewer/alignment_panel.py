"""The panel in which a person drags a simulated camera until it agrees with a real one.

The page's 3D scene is empty, and only lends its mouse controls. Its camera stands for the simulated one, and the
background shows what a dataset would get from there.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import viser
from PIL import Image, ImageOps

from manipkit.runtime.errors import UsageError
from manipkit.viewer import markup
from manipkit.viewer.alignment import Alignment, Viewpoint
from manipkit.viewer.page import Page

_HELP = (
    "Move the camera until the green outline lies on the real arm. Drag to circle the target, drag with the right "
    "button to slide, and scroll to come nearer. The fields are for the last millimetres."
)
_BACKDROP_HINT = "The frame replaces the room and the table. The real arm and objects stay in it."
_BORDER_RGB = (32, 32, 32)
_MAX_BACKGROUND_PX = 1280
_LEAST_MOVE_M = 2e-4
_FOV_RANGE_DEG = (10.0, 140.0)
# Until a browser has been sent a new viewpoint, it goes on reporting the old one.
_SETTLING_S = 0.7


class AlignmentPanel:
    """Shows one camera at a time over the real frame, and saves all of them to a settings file.

    Attributes:
        fps: How many times a second `tick` should be called.
    """

    fps = 30

    def __init__(self, page: Page, alignment: Alignment, settings_path: Path) -> None:
        self._page = page
        self._alignment = alignment
        self._settings_path = settings_path
        self._is_stale = True
        self._sent_at = 0.0
        self._status = "Not saved yet"

        gui = page.gui
        gui.add_markdown(_HELP)
        self._camera_dropdown = gui.add_dropdown("Camera", list(alignment.viewpoints))
        self._frame_slider = gui.add_slider("Frame", 0, max(alignment.frame_count - 1, 1), 1, 0)
        self._share_slider = gui.add_slider("Real share", 0.0, 1.0, 0.05, 0.6)
        self._eye_field = gui.add_vector3("Eye", (0, 0, 0), step=0.001, hint="In metres from the camera's mount")
        self._target_field = gui.add_vector3("Target", (0, 0, 0), step=0.001, hint="The point that it looks at")
        self._fov_slider = gui.add_slider("Field of view", *_FOV_RANGE_DEG, 0.1, 50.0, hint="Vertical, in degrees")
        self._roll_slider = gui.add_slider("Roll", -180.0, 180.0, 0.5, 0.0, hint="In degrees")
        self._backdrop_checkbox = gui.add_checkbox("Frame as backdrop", False, hint=_BACKDROP_HINT)
        page.add_button("Save", self._save)
        page.add_button("Reset this camera", self._reset, color="gray")
        self._table = gui.add_html("")
        with gui.add_folder("What was matched", expand_by_default=False):
            rows = {f"{number}. {note.kind}": note.text for number, note in enumerate(alignment.notes, 1)}
            gui.add_html(markup.table("notes", rows))

        page.on_user_event(self._camera_dropdown.on_update, lambda _: self._show_camera())
        page.on_user_event(self._backdrop_checkbox.on_update, lambda _: self._choose_backdrop())
        for slider in (self._frame_slider, self._share_slider):
            page.on_user_event(slider.on_update, lambda _: self._mark_stale())
        for slider in (self._fov_slider, self._roll_slider):
            page.on_user_event(slider.on_update, lambda _: self._change_lens())
        for field in (self._eye_field, self._target_field):
            page.on_user_event(field.on_update, lambda _: self._on_typed())
        page.server.on_client_connect(self._on_connect)
        self._show_camera()
        self.tick()

    @property
    def _name(self) -> str:
        return self._camera_dropdown.value

    @property
    def _viewpoint(self) -> Viewpoint:
        return self._alignment.viewpoints[self._name]

    @property
    def _frame(self) -> int:
        return int(np.clip(self._frame_slider.value, 0, self._alignment.frame_count - 1))

    def tick(self) -> None:
        """Draw the overlay again if anything has changed."""
        if not self._is_stale:
            return
        self._is_stale = False
        try:
            overlay = self._alignment.overlay(self._name, self._frame, float(np.clip(self._share_slider.value, 0, 1)))
        except UsageError as error:
            self._status = str(error)
        else:
            for client in self._page.server.get_clients().values():
                background = _fitted(overlay, client.camera.aspect)
                client.scene.set_background_image(background, format="jpeg", jpeg_quality=90)
        self._table.content = markup.table("figures", {"file": self._settings_path, "status": self._status})

    def _on_connect(self, client: viser.ClientHandle) -> None:
        async def enqueue(camera: viser.CameraHandle) -> None:
            eye = tuple(camera.position.tolist())
            target = tuple(camera.look_at.tolist())
            if time.monotonic() - self._sent_at > _SETTLING_S:
                self._page.call_soon(lambda: self._on_drag(eye, target))
            self._page.call_soon(self._mark_stale)  # The window's shape may have changed.

        self._sent_at = time.monotonic()
        self._page.call_soon(self._send_viewpoint)
        client.camera.on_update(enqueue)

    def _on_drag(self, eye: tuple[float, ...], target: tuple[float, ...]) -> None:
        if self._move(eye, target):
            self._show_position()

    def _on_typed(self) -> None:
        if self._move(self._eye_field.value, self._target_field.value):
            self._send_viewpoint()

    def _move(self, eye: tuple[float, ...], target: tuple[float, ...]) -> bool:
        """Move the camera, unless it is there already or would have no line of sight. Return whether it moved."""
        moves = np.subtract([eye, target], [self._viewpoint.eye, self._viewpoint.target])
        upright_sight = np.cross(np.subtract(target, eye), self._viewpoint.up)
        is_moving = bool(np.abs(moves).max() > _LEAST_MOVE_M and np.linalg.norm(upright_sight) > _LEAST_MOVE_M)
        if is_moving:
            self._change(eye=eye, target=target)
        return is_moving

    def _show_position(self) -> None:
        self._eye_field.value = tuple(np.round(self._viewpoint.eye, 3).tolist())
        self._target_field.value = tuple(np.round(self._viewpoint.target, 3).tolist())

    def _change_lens(self) -> None:
        fov_deg = float(np.clip(self._fov_slider.value, *_FOV_RANGE_DEG))  # A slider does not limit what is typed.
        self._change(fov_deg=fov_deg, roll_deg=self._roll_slider.value)

    def _change(self, **changes: Any) -> None:
        self._alignment.viewpoints[self._name] = replace(self._viewpoint, **changes)
        self._mark_unsaved()

    def _choose_backdrop(self) -> None:
        self._alignment.backdrops.pop(self._name, None)
        if self._backdrop_checkbox.value:
            self._alignment.backdrops[self._name] = self._frame
        self._mark_unsaved()

    def _reset(self) -> None:
        self._alignment.reset(self._name)
        self._show_camera()
        self._mark_unsaved()

    def _show_camera(self) -> None:
        self._show_position()
        self._fov_slider.value = self._viewpoint.fov_deg
        self._roll_slider.value = self._viewpoint.roll_deg
        self._backdrop_checkbox.value = self._name in self._alignment.backdrops
        self._backdrop_checkbox.disabled = self._name not in self._alignment.fixed_cameras
        self._send_viewpoint()

    def _send_viewpoint(self) -> None:
        eye, target, up = np.array([self._viewpoint.eye, self._viewpoint.target, self._viewpoint.up])
        self._sent_at = time.monotonic()
        initial = self._page.server.initial_camera
        initial.up = up
        initial.position = eye
        initial.look_at = target
        for client in self._page.server.get_clients().values():
            with client.atomic():
                client.camera.up_direction = up
                client.camera.position = eye
                client.camera.look_at = target
        self._mark_stale()

    def _save(self) -> None:
        try:
            self._alignment.save(self._settings_path)
            self._status = "Saved. Give this file to collect with --settings."
        except (OSError, UsageError) as error:
            self._status = f"Not saved: {error}"
        self._mark_stale()

    def _mark_unsaved(self) -> None:
        self._status = "Not saved yet"
        self._mark_stale()

    def _mark_stale(self) -> None:
        self._is_stale = True


def _fitted(image: np.ndarray, aspect: float) -> np.ndarray:
    """Give an image borders that make it `aspect` times as wide as high, since a background is stretched to fit."""
    height, width, _ = image.shape
    padded_width = min(max(width, round(height * aspect)), _MAX_BACKGROUND_PX)
    size = (padded_width, max(round(padded_width / aspect), 1))
    return np.asarray(ImageOps.pad(Image.fromarray(image), size, color=_BORDER_RGB))
