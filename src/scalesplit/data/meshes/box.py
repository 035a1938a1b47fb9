"""The `box` option, as its users write it."""

import re
from typing import Any

import numpy as np

_FORM = "give the ends along each axis, low before high, as in 0:200,-50:50,0:60"


def as_box(value: Any) -> list[list[float]]:
    """The two ends along x, y and z, from three ranges or from two corners.

    Six numbers in a row are taken in whichever of the two orders makes a box.
    """
    if isinstance(value, str):
        groups = re.findall(r"[(\[]([^()\[\]]*)[)\]]", value) or [value]
        rows = [re.findall(r"[^\s,;:]+", group.replace("\N{MINUS SIGN}", "-")) for group in groups]
        value = [rows[0][:2], rows[0][2:4], rows[0][4:]] if ":" in groups[0] else rows
    try:
        numbers = np.array(value, dtype=np.float64).squeeze()
    except (TypeError, ValueError):
        raise ValueError(_FORM) from None
    if numbers.shape not in ((6,), (3, 2), (2, 3)) or not np.isfinite(numbers).all():
        raise ValueError(_FORM)
    readings = {(3, 2): numbers.reshape(3, 2), (2, 3): numbers.reshape(2, 3).T}
    boxes = [
        box.tolist()
        for shape, box in readings.items()
        if numbers.shape in (shape, (6,)) and (box[:, 0] < box[:, 1]).all()
    ]
    if len(boxes) != 1:
        raise ValueError(_FORM)
    return boxes[0]
