"""Wind between buildings: where it is measured, its statistics, and comfort classes."""
