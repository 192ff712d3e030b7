"""Makes meshes of any size, for measuring and testing the renderer."""

import numpy as np


def knobbly_ball(triangles):
    """Make a closed mesh that is not convex, with about this many triangles and a radius of about 7 cm.

    Returns:
        The (vertices, 3) positions in metres, and the (triangles, 3) indices of each triangle's vertices.
    """
    rows = round((triangles / 4) ** 0.5)
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, rows + 1), np.arange(2 * rows) * np.pi / rows, indexing="ij")
    radius = 0.07 * (1 + 0.15 * np.sin(5 * polar) * np.sin(6 * azimuth))
    directions = np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])
    vertices = (radius * directions).reshape(3, -1).T

    # Each cell of the grid makes two triangles. The grid wraps round in azimuth.
    left = np.arange(polar.size).reshape(polar.shape)
    right = np.roll(left, -1, axis=1)
    lower_triangles = np.stack([left[:-1], left[1:], right[1:]], axis=-1)
    upper_triangles = np.stack([left[:-1], right[1:], right[:-1]], axis=-1)
    faces = np.concatenate([lower_triangles, upper_triangles]).reshape(-1, 3)
    return vertices, faces
