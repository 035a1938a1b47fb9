"""A large-eddy simulation of neutral wind along +x through buildings on flat ground.

Lengths are in cells, the horizontal width of a cell among the buildings.
"""
