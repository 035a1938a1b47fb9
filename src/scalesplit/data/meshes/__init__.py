"""Putting the values of an unstructured mesh on a grid: exactly if it is rectilinear."""
