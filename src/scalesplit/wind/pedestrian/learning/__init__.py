"""Making the model: districts, their simulations, training and scores."""
