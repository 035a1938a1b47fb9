"""Meshes, footprints and height maps, each read as heights above flat ground."""
