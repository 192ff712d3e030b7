"""A renderer for MuJoCo models that needs no GL.

A picture is made a tile at a time. Rays are tested analytically against the primitives that a tile
may show, in loops of fixed length and without branches, which compile to vector instructions.
Meshes go through a z-buffer first.
"""
