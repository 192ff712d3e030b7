"""MuJoCo Warp, on a GPU if there is one."""

from manipkit.core.caches import find_room_for_warp

find_room_for_warp()
