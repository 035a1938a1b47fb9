"""Many runs under one protocol: the comparison with the baselines, and the ablations."""
