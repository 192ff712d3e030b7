"""The physics backend that runs MuJoCo on the CPU."""
