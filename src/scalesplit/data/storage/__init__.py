"""Which piece of which file holds each part of each frame."""
