"""The constraints that data obey: finding them, and measuring how well a frame keeps them."""
