"""Flow statistics that show whether a prediction is still turbulence."""
