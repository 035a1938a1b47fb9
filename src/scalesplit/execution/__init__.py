"""Running a model on data of any size: field stores, memory, tiles, processes and rollouts."""
