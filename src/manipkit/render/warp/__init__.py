"""Pictures from MuJoCo Warp's batch renderer."""

from manipkit.core.caches import find_room_for_warp

find_room_for_warp()
