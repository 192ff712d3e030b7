"""Reads anyone's LeRobot v2.0, v2.1 or v3.0 dataset, and the `lewm` layout, without trusting what its files say.

Start from `opening.open_dataset`, which reads the metadata. `rows.blocks` then streams the numeric features, and
`open_video` and `decode_image` read the images.

Damage is raised as a `Fault`, which says what was found and what was expected. The validator collects faults in
`Findings`, and other callers turn the first into a `UsageError`. A file's name is always its path relative to the
dataset's folder, `root`. "The loader" is LeRobot's own `LeRobotDataset`.
"""
