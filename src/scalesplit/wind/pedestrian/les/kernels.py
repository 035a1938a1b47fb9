"""The solver's loops, compiled by Numba.

Fields are stored as (x, z, y), and entry i of a velocity component lies on the lower face of cell
i. Every row and every plane ends in HALO zeros, which also lie before the next one. They stand for
the ground, the lid and the sides, so a plane is one long loop with no edge cases. The velocity in
buildings is exactly zero too. Offsets are unsigned, because a
loop whose index might be negative is not vectorized.
"""

import numpy as np
from numba import njit
from numpy import float32, ndarray, uint64

HALO = 3
# `air` holds the open share of each face, in steps of 1 / OPEN.
OPEN = 16
ZERO, HALF = float32(0), float32(0.5)
# Walls have no friction here, so nothing else would stop the air in a crevice from running away.
# A face's speed is held below the first plus its open share of the second.
CREVICE_SPEED, OPEN_SPEED = float32(1.5), float32(8)
# The share of its difference from the level beneath that a cell may lose in a step.
MOST_EXCHANGE = float32(0.3)

compiled = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)


@compiled
def _jump(lower: float32, upper: float32, vertical: bool) -> float32:
    """A difference between neighbours; none into the ground, whose drag is the log law's."""
    return ZERO if vertical & ((lower == ZERO) | (upper == ZERO)) else upper - lower


@compiled
def _flow(speed: ndarray, air: ndarray, at: uint64) -> float32:
    return speed[at] * float32(air[at]) * float32(1 / OPEN)


@compiled
def _fluxes(
    out: ndarray, velocity: ndarray, flow: ndarray, start: int, strides: tuple, part: int, axis: int
) -> None:
    """Fifth-order upwind transport through lower faces. Its damping is the subgrid model."""
    carried, carrier, vertical = velocity[part], flow[axis], axis == 2
    at, step, beside = uint64(start), uint64(strides[axis]), uint64(start - strides[part])
    first = uint64(start - 3 * strides[axis])
    for place in range(uint64(len(out))):
        a, b = carried[first + place], carried[first + step + place]
        c, d = carried[at - step + place], carried[at + place]
        e, f = carried[at + step + place], carried[at + step + step + place]
        far_below, below = _jump(a, b, vertical), _jump(b, c, vertical)
        above, far_above = _jump(d, e, vertical), _jump(e, f, vertical)
        central = float32(30) * (c + d) + far_above - far_below - float32(7) * (above - below)
        damping = float32(6) * (d - c) - float32(4) * (above + below) + far_above + far_below
        speed = carrier[at + place] + carrier[beside + place]
        out[place] = (speed * central - abs(speed) * damping) * float32(1 / 120)


@compiled
def advance_stage(
    out: ndarray,
    start: ndarray,
    now: ndarray,
    flow: ndarray,
    pressure: ndarray,
    air: ndarray,
    per_x: ndarray,
    per_plane: ndarray,
    duration: float32,
) -> None:
    """`out` = `start` + `duration` × the acceleration of `now`, carried by `flow`.

    `per_x` and `per_plane` hold the inverse sizes of each component's control volumes.
    """
    planes, rows, row = pressure.shape
    plane, count = rows * row, (rows - HALO) * row
    strides = (plane, 1, row)
    flat, flows, pushes = now.reshape(3, -1), flow.reshape(3, -1), pressure.reshape(-1)
    outs, starts, airs = out.reshape(3, -1), start.reshape(3, -1), air.reshape(3, -1)
    along_x = np.empty((3, 2, count), float32)
    along_y, along_z = np.empty(count + 1, float32), np.empty(count + row, float32)
    for part in range(3):
        _fluxes(along_x[part, HALO % 2], flat, flows, HALO * plane, strides, part, 0)
    for index in range(HALO, planes - HALO - 1):
        for part in range(3):
            own, base = strides[part], index * plane
            behind, ahead = along_x[part, index % 2], along_x[part, 1 - index % 2]
            _fluxes(ahead, flat, flows, base + plane, strides, part, 0)
            _fluxes(along_y, flat, flows, base, strides, part, 1)
            _fluxes(along_z, flat, flows, base, strides, part, 2)
            new, old, free = outs[part], starts[part], airs[part]
            x, y, z = per_x[part, index], per_plane[part, 0], per_plane[part, 1]
            on_x, on_y, on_z = float32(part == 0) * x, float32(part == 1), float32(part == 2)
            at, beside, up = uint64(base), uint64(base - own), uint64(row)
            for place in range(uint64(count)):
                slope = pushes[at + place] - pushes[beside + place]
                share = float32(free[at + place]) * float32(1 / OPEN)
                # A cut volume fills faster, but at most twice as fast, to keep the step long.
                loss = (float32(2) - share) * (
                    (ahead[place] - behind[place]) * x
                    + (along_y[place + uint64(1)] - along_y[place]) * y[place]
                    + (along_z[place + up] - along_z[place]) * z[place]
                ) + slope * (on_x + on_y * y[place] + on_z * z[place])
                most = CREVICE_SPEED + OPEN_SPEED * share if share > ZERO else ZERO
                new[at + place] = min(max(old[at + place] - duration * loss, -most), most)


@compiled
def measure_divergence(
    out: ndarray, velocity: ndarray, air: ndarray, per_x: ndarray, per_plane: ndarray
) -> None:
    """Fill `out`, which has no halo in x or z."""
    _, _, rows, row = velocity.shape
    flat, cells = velocity.reshape(3, -1), out.reshape(len(out), -1)
    u, v, w = flat[0], flat[1], flat[2]
    airs = air.reshape(3, -1)
    a, b, c = airs[0], airs[1], airs[2]
    y, z = per_plane[0, 0], per_plane[0, 1]
    for index in range(len(out)):
        base, x, result = (index + HALO) * rows * row, per_x[1, index + HALO], cells[index]
        at, ahead, left, up = uint64(base), uint64(base + rows * row), uint64(base + 1), uint64(row)
        for place in range(uint64(len(result))):
            here = at + place
            u0, u1 = _flow(u, a, here), _flow(u, a, ahead + place)
            v0, v1 = _flow(v, b, here), _flow(v, b, left + place)
            w0, w1 = _flow(w, c, here), _flow(w, c, here + up)
            result[place] = (u1 - u0) * x + (v1 - v0) * y[place] + (w1 - w0) * z[place]


@compiled
def foresee_flow(
    flow: ndarray, now: ndarray, before: ndarray, air: ndarray, per_x: ndarray, per_plane: ndarray
) -> float:
    """The flow through the faces half a step ahead. Returns the most cells crossed in unit time."""
    out, new, old, free = flow.reshape(-1), now.reshape(-1), before.reshape(-1), air.reshape(-1)
    for at in range(len(out)):
        out[at] = (new[at] + HALF * (new[at] - old[at])) * float32(free[at]) * float32(1 / OPEN)
    planes = flow.reshape(3, flow.shape[1], -1)
    y, z = per_plane[0, 0], per_plane[0, 1]
    fastest = np.zeros(len(y), float32)
    for index in range(HALO, flow.shape[1] - HALO - 1):
        u, v, w, x = planes[0, index], planes[1, index], planes[2, index], per_x[1, index]
        for place in range(len(fastest)):
            rate = abs(u[place]) * x + abs(v[place]) * y[place] + abs(w[place]) * z[place]
            fastest[place] = max(fastest[place], rate)
    return fastest.max()


@compiled
def subtract_gradient(
    velocity: ndarray,
    pressure: ndarray,
    potential: ndarray,
    air: ndarray,
    per_x: ndarray,
    per_plane: ndarray,
    rate: float32,
) -> None:
    """Take the potential's gradient from the air, and add `rate` times it to the pressure."""
    planes, rows, row = pressure.shape
    flat, airs = velocity.reshape(3, -1), air.reshape(3, -1)
    values, total = potential.reshape(-1), pressure.reshape(-1)
    count = uint64((rows - HALO) * row)
    for index in range(HALO, planes - HALO - 1):
        base = index * rows * row
        x = per_x[0, index] if index > HALO else ZERO  # The inlet's velocity is given.
        at, behind, u, free = uint64(base), uint64(base - rows * row), flat[0], airs[0]
        for place in range(count):
            slope = (values[at + place] - values[behind + place]) * x
            u[at + place] -= slope * float32(free[at + place] > 0)
            total[at + place] += rate * values[at + place]
        for part in (1, 2):
            beside = uint64(base - (1 if part == 1 else row))
            speed, free, per_gap = flat[part], airs[part], per_plane[part, part - 1]
            for place in range(count):
                slope = (values[at + place] - values[beside + place]) * per_gap[place]
                speed[at + place] -= slope * float32(free[at + place] > 0)


@compiled
def rub_ground(velocity: ndarray, drag: ndarray, widths: ndarray, duration: float32) -> None:
    """Pass momentum down through the lowest levels to the ground, by a quadratic law.

    `drag` is (2, x, level, y), for the lower face of each level, and zero on roofs.
    """
    _, planes, levels, row = drag.shape
    stress = np.zeros((2, levels + 1, row), float32)
    for index in range(HALO + 1, planes - HALO - 1):
        u, v = velocity[0, index], velocity[1, index]
        for level in range(levels):
            most = MOST_EXCHANGE * widths[level]
            beneath = uint64(level - 1 if level else len(u) - 1)  # The ground's row of zeros.
            for place in range(row):
                du, dv = u[level, place] - u[beneath, place], v[level, place] - v[beneath, place]
                slip = duration * np.sqrt(du * du + dv * dv)
                stress[0, level, place] = min(drag[0, index, level, place] * slip, most) * du
                stress[1, level, place] = min(drag[1, index, level, place] * slip, most) * dv
        for part in range(2):
            for level in range(levels):
                speed, per_width = velocity[part, index, level], float32(1) / widths[level]
                below, above = stress[part, level], stress[part, level + 1]
                for place in range(row):
                    speed[place] += (above[place] - below[place]) * per_width


@compiled
def add_sample(sums: ndarray, velocity: ndarray, pressure: ndarray, weight: float32) -> None:
    """Add the speed, its square, u, v and the pressure at cell centres to (5, x, level, y)."""
    u, v, w = velocity[0], velocity[1], velocity[2]
    for index in range(sums.shape[1]):
        at = index + HALO
        for level in range(sums.shape[2]):
            for place in range(sums.shape[3]):
                x = u[at, level, place] + u[at + 1, level, place]
                y = v[at, level, place] + v[at, level, place + 1]
                z = w[at, level, place] + w[at, level + 1, place]
                speed = HALF * np.sqrt(x * x + y * y + z * z)
                sums[0, index, level, place] += weight * speed
                sums[1, index, level, place] += weight * speed * speed
                sums[2, index, level, place] += weight * HALF * x
                sums[3, index, level, place] += weight * HALF * y
                sums[4, index, level, place] += weight * pressure[at, level, place]
