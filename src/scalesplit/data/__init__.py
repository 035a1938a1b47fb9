"""Lazy access to flow time series on disk."""
