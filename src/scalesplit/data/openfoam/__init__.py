"""OpenFOAM cases: reading them through VTK's reader, and writing predictions back."""
