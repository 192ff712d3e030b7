"""Renders with MuJoCo Warp's batch renderer, on a GPU if there is one."""

from manipkit.runtime.caches import find_room_for_warp

find_room_for_warp()
