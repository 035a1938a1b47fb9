"""Errors and flow statistics."""
