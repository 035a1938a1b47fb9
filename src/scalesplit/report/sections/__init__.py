"""The sections that every report has, each made from a `Study`."""
