"""Calling the spatial axes of a file's arrays by other letters."""

from dataclasses import replace

from scalesplit.data.readers import raw
from scalesplit.data.readers.contents import Contents, Variable
from scalesplit.data.readers.raw_array import RawArray


def spatial_order(file: Contents) -> str:
    return "".join(axis for axis in file.variables[0].axes if axis in "xyz")


def relabel(file: Contents, order: str, overrule: bool) -> Contents:
    """The file with its spatial axes, in stored order, called `order`."""
    if order == (stored := spatial_order(file)) or (file.labelled and not overrule):
        return file
    # For x, y and z in turn, the axis that had been taken for it.
    sources = ["xyz".index(stored[order.index(axis)]) for axis in "xyz"]

    def moved(values: tuple) -> tuple:
        return tuple(values[source] for source in sources)

    def renamed(variable: Variable) -> Variable:
        axes = variable.axes.translate(str.maketrans(stored, order))
        array = variable.array
        if file.format == raw.FORMAT and isinstance(array, RawArray):
            array = replace(array, shape=tuple(variable.count(axis) for axis in axes))
        staggered, first = moved(variable.staggered), moved(variable.first)
        return replace(variable, axes=axes, array=array, staggered=staggered, first=first)

    changed = replace(file, variables=[renamed(variable) for variable in file.variables])
    if file.labelled:
        changed.coordinates, changed.periodic = moved(file.coordinates), moved(file.periodic)
        changed.spacing = moved(file.spacing)
    return changed
