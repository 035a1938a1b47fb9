"""Grids, resampling, tiling and symmetries: mathematics, no files."""
