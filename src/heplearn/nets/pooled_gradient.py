"""The gradients of a convolution that is followed by max pooling, on a CPU.

One pixel in four wins its window, and the activation silences about half of the winners. Visiting only the rest
is an eighth of the work of a dense product.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from heplearn.arrays import Array

_AT_ONCE = 4


@cache
def pooled_gradients(kernel: int, inputs: int) -> Callable[..., None]:
    """Return a function that is compiled for these sizes, so that its inner loops are unrolled."""
    span, size = kernel * inputs, kernel * kernel * inputs

    @numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
    def fill(
        x: Array, filters: Array, winner: Array, gradient: Array, by_x: Array, by_filters: Array, stride: int
    ) -> None:
        """`x` is already padded, and `filters` has a row for each channel."""
        images, height, width, channels = gradient.shape
        by_x[:], by_filters[:] = 0, 0
        patches, by_patch = _aligned(4 * height * width, size), _aligned(1, size)[0]
        room = max(channels, height * width) + _AT_ONCE
        rows, factors = np.zeros(room, np.uint32), np.empty(room, np.float32)
        patch_rows = np.zeros(room, np.uint32)
        for image in range(images):
            lines, by_lines = x[image].reshape(x.shape[1], -1), by_x[image].reshape(x.shape[1], -1)
            values, corners = gradient[image].reshape(-1, channels), winner[image].reshape(-1, channels)
            for window in range(height * width):
                for corner in range(4):
                    top = np.uint64((window // width * 2 + corner // 2) * stride)
                    left = np.uint64((window % width * 2 + corner % 2) * stride * inputs)
                    if top + kernel > len(lines) or left + span > lines.shape[1]:  # the last window of an odd side
                        continue
                    count = np.uint32(0)
                    for channel in range(channels):  # without branches, which could not be predicted
                        rows[count], factors[count] = channel, values[window, channel]
                        count += np.uint32((corners[window, channel] == corner) & (values[window, channel] != 0))
                    for k in range(size):
                        by_patch[k] = 0
                    _add_rows(by_patch, filters, rows, factors, count, size)
                    for line in range(kernel):
                        source, target = lines[top + np.uint64(line), left:], by_lines[top + np.uint64(line), left:]
                        for k in range(span):
                            patches[4 * window + corner, line * span + k] = source[k]
                        for k in range(span):
                            target[k] += by_patch[line * span + k]
            for channel in range(channels):
                count = np.uint32(0)
                for window in range(height * width):
                    patch_rows[count], factors[count] = 4 * window + corners[window, channel], values[window, channel]
                    count += np.uint32(values[window, channel] != 0)
                _add_rows(by_filters[channel], patches, patch_rows, factors, count, size)

    return fill


@numba.njit(fastmath=True, inline="always")  # type: ignore[untyped-decorator]
def _add_rows(total: Array, table: Array, rows: Array, factors: Array, count: int, size: int) -> None:
    for i in range(_AT_ONCE):
        factors[count + i] = 0
    for i in range(0, count, _AT_ONCE):
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        p, q, r, s = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for k in range(size):
            total[k] += p * table[a, k] + q * table[b, k] + r * table[c, k] + s * table[d, k]


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _aligned(rows: int, size: int) -> Array:
    """A vector that straddles two cache lines costs two loads."""
    room = np.zeros(rows * size + 16, np.float32)
    start = (16 - np.int64(room.ctypes.data) // 4 % 16) % 16
    return room[start : start + rows * size].reshape(rows, size)
