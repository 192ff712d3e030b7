"""3D Gaussian Splatting (Kerbl et al., 2023) as its equations read: one splat at a time, over the whole picture."""

import math

import mujoco
import numpy as np
from numpy.polynomial import Legendre


def harmonic(degree, order, towards):
    """Real, from the associated Legendre function with the Condon-Shortley phase."""
    x, y, z = towards.T
    m, azimuth = abs(order), np.arctan2(y, x)
    legendre = (-1) ** m * (1 - z**2) ** (m / 2) * Legendre.basis(degree).deriv(m)(z)
    size = math.sqrt((2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m))
    return size * legendre * (1 if order == 0 else 2**0.5 * (np.cos if order > 0 else np.sin)(m * azimuth))


def rotation(quaternion):
    mujoco.mju_quat2Mat(matrix := np.empty(9), np.divide(quaternion, np.linalg.norm(quaternion)))
    return matrix.reshape(3, 3)


def composite(splats, camera, rgb, limit, pose=(0, 0, 0, 1, 0, 0, 0), scale=1):
    """Colour, and the depth at which the splats nearer than `limit` have stopped half the light, or 0."""
    centres, harmonics, logits, log_scales, turns = splats
    extrinsic, intrinsic = (camera[name].astype(float) for name in ("extrinsic_cv", "intrinsic_cv"))
    to_camera, focal, middle = scale * extrinsic[:3, :3] @ rotation(pose[3:]), intrinsic[0, 0], intrinsic[:2, 2]
    points = centres @ to_camera.T + (extrinsic @ [*pose[:3], 1])[:3]
    towards = points @ to_camera
    towards /= np.linalg.norm(towards, axis=1, keepdims=True)
    degrees = range(math.isqrt(harmonics.shape[2]))
    basis = np.array([harmonic(degree, order, towards) for degree in degrees for order in range(-degree, degree + 1)])
    colours = np.maximum(np.einsum("nct,tn->nc", harmonics, basis) + 0.5, 0)

    pixels = np.moveaxis(np.indices(limit.shape)[::-1], 0, 2) + 0.5
    light, passed, surface = np.zeros(rgb.shape), np.ones(limit.shape), np.zeros(limit.shape)
    for index in np.argsort(points[:, 2], kind="stable"):
        if not 0.01 < (depth := points[index, 2]) < 10:
            continue
        slant = points[index, :2] / depth
        jacobian = focal / depth * np.c_[np.eye(2), -np.clip(slant, -1.3 * middle / focal, 1.3 * middle / focal)]
        axes = jacobian @ to_camera @ rotation(turns[index]) @ np.diag(np.exp(log_scales[index]))
        own = scale * rotation(pose[3:]) @ rotation(turns[index]) @ np.diag(np.exp(log_scales[index]))
        height, opacity = pose[2] + scale * rotation(pose[3:])[2] @ centres[index], 1 / (1 + np.exp(-logits[index]))
        is_ground = min(abs(height), abs(height - 0.72)) < 0.015 and np.linalg.norm(own[2]) < 0.015
        radius = np.linalg.norm(own, 2) * math.sqrt(2 * math.log(max(255 * opacity, 1)))
        slack = is_ground * (radius + 0.03 + 4 * depth / focal)
        offsets = pixels - middle - focal * slant
        squares = (offsets @ np.linalg.inv(axes @ axes.T + 0.3 * np.eye(2)) * offsets).sum(axis=2)
        alpha = np.minimum(opacity * np.exp(-squares / 2), 0.99)
        alpha *= (alpha >= 1 / 255) & (depth + slack < limit)
        light += (alpha * passed)[..., None] * colours[index]
        passed *= 1 - alpha
        surface[(surface == 0) & (passed < 0.5)] = depth
    return np.clip(255 * light + passed[..., None] * rgb, 0, 255), surface
