"""A closed mesh that is not convex, with about as many triangles as asked."""

import numpy as np


def knobbly_ball(triangles):
    rows = round((triangles / 4) ** 0.5)
    down, around = np.meshgrid(np.linspace(0, np.pi, rows + 1), np.arange(2 * rows) * np.pi / rows, indexing="ij")
    radius = 0.07 * (1 + 0.15 * np.sin(5 * down) * np.sin(6 * around))
    points = radius * np.array([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)])
    index = np.arange(down.size).reshape(down.shape)
    a, b, c, d = index[:-1], index[1:], np.roll(index, -1, 1)[1:], np.roll(index, -1, 1)[:-1]
    return points.reshape(3, -1).T, np.concatenate([np.stack([a, b, c], -1), np.stack([a, c, d], -1)]).reshape(-1, 3)
