"""The wind study of a design: its files, its assessment and its page."""
