"""The reading options, shared by every command that takes DATA."""

from collections.abc import Callable

from scalesplit.cli.option_groups import Group, with_option_group

# By their names in `open_dataset`.
_OPTIONS: Group = {
    "lag": ("--lag", int, "N", "Frames that one step spans (default 1)."),
    "frames": ("--frames", str, "START:STOP", "Frames to keep, such as 10: or 0:200."),
    "axes": ("--axes", str, "ORDER", "Stored order of the axes, slowest first: zyx, tcxyz, ..."),
    "channels": ("--channels", str, "NAMES", "Names along an unnamed channel axis: u,v,w,p."),
    "vectors": ("--vector", list[str], "NAME=A,B,C", "Three arrays that form a vector."),
    "fields": ("--fields", str, "NAMES", "Use only these fields: velocity,pressure."),
    "periodic": ("--periodic", str, "AXES", "The periodic axes: xyz, xy, none, ..."),
    "spacing": ("--spacing", str, "DX,DY,DZ", "Cell size: one number or three."),
    "box": ("--box", str, "X0:X1,Y0:Y1,Z0:Z1", "The part of an OpenFOAM or .vtu mesh to read."),
    "halo": ("--halo", str, "CELLS", "Cells to leave out at each end: 3, or 3,3,0."),
    "step": ("--step", float, "DT", "Time between stored frames."),
    "mask": ("--mask", str, "SOURCE", "Solids: a variable, a file, 'still' or 'none'."),
    "mask_marks": ("--mask-marks", str, "WHAT", "What a mask's ones mark: solid or fluid."),
    "vertical": ("--vertical", str, "AXIS", "The axis along which a height map rises (default z)."),
    "select": ("--select", str, "PATTERN", "Use only the files whose name matches."),
    "shape": ("--shape", str, "NX,NY,NZ", "Points along x, y and z in raw binary files."),
    "dtype": ("--dtype", str, "TYPE", "Number type of raw binary files: float32, '>f8', ..."),
    "parameters": ("--parameter", list[str], "NAME=VALUE", "A number of the flow: viscosity=0.01."),
    "forcing": ("--forcing", str, "NAMES", "Prescribed fields, read and never predicted."),
    "skip_checks": ("--skip-checks", bool, None, "Train even if `inspect` finds problems."),
}


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `reading` parameter by the reading options.

    The command receives those that were given, ready for `open_dataset(path, **reading)`.
    """
    return with_option_group(command, "reading", _OPTIONS, "Reading DATA")
