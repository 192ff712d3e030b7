"""A renderer for MuJoCo models that needs no GL.

An image is drawn one *tile* of 16 x 8 pixels at a time. Each pixel of a tile is a *lane*. A loop over the lanes has a
fixed length and no branches, so it compiles to vector instructions. Primitives are ray-cast analytically, and meshes
are first rasterised into a z-buffer. Start reading at `renderer`, and then at `tiles`, which calls the other modules.

Lengths are in metres. The kernels use these frames:

- The *camera frame* is MuJoCo's: x points right, y points up, and the camera looks along -z.
- *View coordinates* are (right, up, forward): the camera frame with z negated. *Depth* is the forward coordinate.
- The *image plane* lies at depth 1. A point (right, up, depth) projects to (right / depth, up / depth) on it.
- A *geom frame* has its origin at the geom's centre. Rays meet primitives there.

A pixel's ray is not normalised, but scaled to reach the image plane. Its parameter is therefore the depth.

A *slot* is an index into one world's array of geoms. That array leaves out the groups that are not drawn, so a geom's
slot may differ from its id in the model.
"""
