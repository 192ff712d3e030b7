"""Renders Push-T images that match gym-pusht's, pixel for pixel.

Like gym-pusht, the renderer draws at 512 x 512 and then resizes. The *canvas* is that full-size drawing, which holds
palette indices and has the world frame's coordinates. The *image* is the RGB result, at the size that was asked for.

- `renderer` renders batches of images, and is the entry point.
- `scene` draws the walls, the goal, the T and the pusher on the canvas.
- `raster` fills the shapes of which those are made.
- `resample` turns the canvas into the image.
"""
