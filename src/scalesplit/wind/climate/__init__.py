"""Weather, wind roses and comfort criteria."""
