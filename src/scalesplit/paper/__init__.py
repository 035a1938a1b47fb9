"""The paper's baselines, its published recipes, and the studies that compare them."""
