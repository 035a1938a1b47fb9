"""The sections of a report on wind between buildings."""
