"""Imposing on a predicted frame the constraints that the data obey."""
