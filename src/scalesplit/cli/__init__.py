"""Arguments and messages of the command; no logic."""
