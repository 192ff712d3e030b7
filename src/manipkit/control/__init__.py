"""Action spaces: from a policy's action to what the motors are told."""
