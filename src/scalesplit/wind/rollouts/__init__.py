"""Wind statistics from a surrogate's rollouts."""
