"""Push-T physics: one kinematic disc, one rigid T and four walls."""
