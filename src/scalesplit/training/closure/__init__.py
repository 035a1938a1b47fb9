"""Fitting the closure to networks that have finished training."""
