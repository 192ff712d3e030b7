"""A LeRobot policy that trembles in place, and writes down the instructions that it is given."""

from interop.standin.configuration_standin import StandinConfig

__all__ = ["StandinConfig"]
