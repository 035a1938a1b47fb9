"""Wind among buildings."""
