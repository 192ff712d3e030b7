"""Push-T pictures that match gym-pusht's, pixel for pixel."""
