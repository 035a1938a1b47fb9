import subprocess
import sys

import h5py
import numpy as np
from the_well.data import WellDataset

from scalesplit.data.fields import Field
from scalesplit.data.writers.base import SeriesLayout
from scalesplit.data.writers.series import create_series
from scalesplit.data.writers.well import WellSeries, write_layout
from scalesplit.grid.grid import Grid

GRID = Grid.uniform((19, 6, 5), (0.5, 2.0, 3.0), (True, False, True), origin=(1.0, -2.0, 0.0))
FIELDS = (Field("velocity", 1), Field("stress", 2), Field("pressure"))


def test_the_wells_loader_reads_what_was_written(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.random((2, 3, 13, *GRID.shape), dtype=np.float32)
    statics = rng.random((2, 2, *GRID.shape), dtype=np.float32)
    times = [[0.0, 0.5, 1.5], [7.0, 7.25, 8.0]]
    with create_series(
        tmp_path / "flow.h5",
        grid=GRID,
        fields=FIELDS,
        times=times,
        static_channels=("solid", "distance"),
        parameters={"viscosity": 0.25, "solver": "spectral", "Ra": [1.0, 2.0]},
        dtype=np.float64,
        prediction={"run": "a"},
    ) as series:
        for trajectory in range(2):
            series.write_static(statics[trajectory], trajectory)
            for frame in range(3):
                series.write(values[trajectory, frame], frame, trajectory)

    loader = WellDataset(path=str(tmp_path), normalize_time_grid=False)
    assert len(loader) == 4
    last = loader[3]
    by_rank = [12, *range(12)]
    np.testing.assert_array_equal(last["input_fields"][0].movedim(-1, 0), values[1, 1, by_rank])
    np.testing.assert_array_equal(last["output_fields"][0].movedim(-1, 0), values[1, 2, by_rank])
    np.testing.assert_array_equal(last["constant_fields"].movedim(-1, 0), statics[1])
    assert last["constant_scalars"].tolist() == [0.25, 2.0]
    assert last["output_time_grid"].tolist() == [8.0]
    assert last["space_grid"][2, 1, 3].tolist() == [2.0, 0.0, 9.0]
    assert last["boundary_conditions"].tolist() == [[2, 2], [1, 1], [2, 2]]
    with h5py.File(tmp_path / "flow.h5") as file:
        assert file["t1_fields/velocity"].chunks == (1, 1, 10, 6, 5, 3)
        assert file["t1_fields/velocity"].compression is None
        assert file.attrs["solver"] == "spectral"


def test_an_allocated_file_outlives_a_killed_writer(tmp_path):
    path = tmp_path / "flow.h5"
    layout = SeriesLayout(GRID, (Field("dye"),), (), np.array([[0.0, 1.0]]), {})
    with h5py.File(path, "w") as file:
        write_layout(file, layout, allocate=True)
        WellSeries(file, layout).write(np.ones((1, *GRID.shape)), 0)
    size = path.stat().st_size
    killed = "import h5py, os, sys; f = h5py.File(sys.argv[1], 'r+'); d = f['t0_fields/dye']; "
    subprocess.run(
        [sys.executable, "-c", killed + "d[0, 1, :9] = 7; os._exit(0)", path], check=True
    )
    with h5py.File(path, "r+") as file:
        WellSeries(file, layout).write(np.full((1, *GRID.shape), 2), 1)
    with h5py.File(path) as file:
        assert file["t0_fields/dye"][0].mean(axis=(1, 2, 3)).tolist() == [1, 2]
    assert path.stat().st_size == size
