"""Tensors in, tensors out, on any extent: the networks and what they are told."""
