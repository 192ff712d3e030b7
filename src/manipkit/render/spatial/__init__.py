"""A renderer for MuJoCo models that needs no GL.

An image is drawn one *tile* of 16 x 16 pixels at a time, and a tile one *cell* of 4 x 4 pixels at a time. A cell's
pixels are the 16 lanes of `runtime.lanes`, so the code reads as if it drew one pixel. Primitives are ray-cast, and
meshes are rasterised. The part of a tile that shows one geom is a *patch*, and patches are shaded one by one. Start
reading at `renderer`, and then at `tiles`, which calls the other modules.

Lengths are in metres. The kernels use these frames:

- The *camera frame* is MuJoCo's: x points right, y points up, and the camera looks along -z.
- *View coordinates* are (right, up, forward): the camera frame with z negated. *Depth* is the forward coordinate.
- The *image plane* lies at depth 1. A point (right, up, depth) projects to (right / depth, up / depth) on it.
- A *geom frame* has its origin at the geom's centre. Rays meet primitives there.

A pixel's ray is not normalised, but scaled to reach the image plane. Its parameter is therefore the depth.

A *slot* is an index into one world's array of geoms. That array leaves out the groups that are not drawn, so a geom's
slot may differ from its id in the model.
"""
