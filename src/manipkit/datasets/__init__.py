"""The file formats of datasets: how they are written, and how anyone's dataset is read.

Nothing in this package knows about tasks or simulators.
"""
