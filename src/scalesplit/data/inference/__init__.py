"""Working out from the values what the files do not say."""
