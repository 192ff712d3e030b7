"""Reads anyone's LeRobot v2.0, v2.1 or v3.0 dataset, and our `lewm` layout, trusting nothing that it says."""
