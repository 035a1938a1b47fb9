"""Statistics of a flow over time, each with its sampling error."""
