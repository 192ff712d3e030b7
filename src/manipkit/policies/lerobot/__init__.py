"""Runs the checkpoints of LeRobot's own trainer, wherever lerobot is installed."""
