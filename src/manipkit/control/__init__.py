"""Kinematics, and the action modes that turn a policy's actions into commands for an arm's motors."""
