"""What is trained and how, sized to the data and the time."""
