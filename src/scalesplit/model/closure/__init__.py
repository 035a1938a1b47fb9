"""What a forecast leaves out, drawn at random so that long rollouts keep their statistics."""
