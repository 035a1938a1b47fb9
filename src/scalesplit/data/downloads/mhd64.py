"""MHD64: the three files of The Well's MHD_64 with both Mach numbers at 0.7."""

import json
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import h5py

from scalesplit.data.downloads.destination import import_client, require_space, unfinished
from scalesplit.errors import ScaleSplitError

DATASET = "MHD_64"
FILE = "MHD_Ma_0.7_Ms_0.7.hdf5"
SPLITS = ("train", "valid", "test")
# Ten trajectories of 100 frames with 7 channels.
SIZE = 10 * 100 * 7 * 64**3 * 4


def download(out: Path) -> None:
    """Fill `out/data`; an interrupted file continues at its last byte."""
    client = import_client("the_well.utils.download")
    if shutil.which("curl") is None:
        raise ScaleSplitError("The Well's client downloads with curl, which is not installed.")
    addresses = import_client("yaml").safe_load(Path(client.WELL_REGISTRY).read_text())[DATASET]
    # The client fetches all that its registry lists: ten times the paper's data.
    wanted = {split: [url for url in addresses[split] if url.endswith(FILE)] for split in SPLITS}
    with unfinished(out, "mhd64") as work:
        tree = work / "datasets" / DATASET / "data"
        require_space(out, SIZE - sum(file.stat().st_size for file in tree.glob(f"*/{FILE}")))
        registry = work / "registry.yaml"
        registry.write_text(json.dumps({DATASET: {"stats": addresses["stats"], **wanted}}))
        for split in SPLITS:
            file = tree / split / FILE
            if _is_complete(file):
                continue
            with redirect_stdout(sys.stderr):
                client.well_download(str(work), DATASET, split, registry_path=str(registry))
            # The client reports no failure, and saves a server's error page as if it were data.
            if not _is_complete(file):
                if file.exists() and not h5py.is_hdf5(file):
                    file.unlink()
                raise ScaleSplitError(
                    f"{wanted[split][0]} did not arrive whole; run the same command to resume."
                )
        tree.rename(work / "data")


def _is_complete(file: Path) -> bool:
    """An HDF5 file records its own length, and does not open when it is shorter."""
    try:
        with h5py.File(file) as opened:
            return "t1_fields" in opened
    except OSError:
        return False
