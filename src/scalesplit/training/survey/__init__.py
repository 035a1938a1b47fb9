"""What samples of the training pairs say about a flow: how far it moves, and its symmetries."""

from scalesplit.training.survey.distance import travel
from scalesplit.training.survey.symmetries import data_symmetries

__all__ = ["data_symmetries", "travel"]
