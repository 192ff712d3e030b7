"""Pictures from MuJoCo Warp's batch renderer."""

from manipkit.runtime.caches import find_room_for_warp

find_room_for_warp()
