"""The physics backend that runs MuJoCo Warp, on a GPU if there is one."""

from manipkit.runtime.caches import ensure_warp_cache_is_writable

ensure_warp_cache_is_writable()
