"""Backbones on normalized tensors."""
