"""Pictures from MuJoCo Warp's batch renderer."""
