"""Whether a long rollout keeps the statistics of the simulation, and for how many steps."""
