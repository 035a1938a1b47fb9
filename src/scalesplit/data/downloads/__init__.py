"""Fetching the paper's data sets through their makers' clients."""
