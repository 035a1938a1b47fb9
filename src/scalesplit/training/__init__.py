"""Recipes, planning and the one training loop."""
