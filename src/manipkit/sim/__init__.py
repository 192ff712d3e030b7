"""Batched physics: the `Sim` protocol that the step loop uses, and the MuJoCo and MuJoCo Warp backends."""
