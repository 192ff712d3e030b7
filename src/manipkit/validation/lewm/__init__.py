"""Checks what is particular to the `lewm` layout, in which Push-T episodes are stored for world models.

The layout holds each frame several times: in two frame tables that differ only in the size of their images, in a video,
and in `pusht.h5`. These checks make sure that all of them agree, and that derived values follow their definitions.
"""
