"""Example solvers that make training data."""
