"""Parent, Child and their composition."""
