"""The paper's six rivals, reconstructed from their descriptions."""
