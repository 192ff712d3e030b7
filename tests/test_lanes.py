"""The vectors of compiled kernels, against NumPy."""

import numpy as np
import pytest

from manipkit.runtime import lanes
from manipkit.runtime.jit import kernel
from manipkit.runtime.lanes import load, store

_reverse_odd = lanes.make_permutation(range(31, 0, -2))


@kernel
def compute(a, b, indices, out):
    x = load(a)
    y = load(b)
    total = 0.0
    for _ in range(3):
        total += x * y - 2
    store(total / (abs(y) + 1), out[0])
    store(lanes.select((x > 0) & ~(y >= x), lanes.sqrt(abs(x)), lanes.floor(-y)), out[1])
    store(lanes.clamp(x, -0.5, y * y), out[2])
    store(lanes.gather(b, load(indices)), out[3])
    store(_reverse_odd(x, y), out[4])
    store(lanes.floor_to_power_of_two(abs(x)), out[5])
    store((lanes.ints(100 * x) >> 2 & 7 | 8) << 1, out[6])
    lanes.store_where(x < y, x, out[7])
    index_sum = 0
    for index in lanes.set_bits(lanes.to_bits(x < y)):
        index_sum += index
    return lanes.least(x), lanes.greatest(x), lanes.bit_count(lanes.to_bits(x < y)), index_sum


@pytest.mark.parametrize("seed", range(5))
def test_lanes_compute_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 16)).astype(np.float32)
    indices = rng.integers(16, size=16, dtype=np.int32)
    out = np.full((8, 16), 9, np.float32)
    numbers = compute(x, y, indices, out)
    expected = [
        3 * (x * y - 2) / (abs(y) + 1),
        np.where((x > 0) & (y < x), np.sqrt(abs(x)), np.floor(-y)),
        x.clip(-0.5, y * y),
        y[indices],
        np.r_[x, y][31:0:-2],
        2 ** np.floor(np.log2(abs(x))),
        ((100 * x).astype(int) >> 2 & 7 | 8) << 1,
        np.where(x < y, x, 9),
    ]
    assert out == pytest.approx(np.array(expected), abs=1e-5)
    assert numbers == (x.min(), x.max(), (x < y).sum(), np.flatnonzero(x < y).sum())
