"""Checks of a dataset: small units over one streaming reader."""

TOLERANCE_S = 1e-4  # The official loader's own, for timestamps.
