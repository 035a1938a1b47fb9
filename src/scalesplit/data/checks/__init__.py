"""Finding what ruins training, and reporting it."""

from scalesplit.data.checks.examination import examine, require_trainable

__all__ = ["examine", "require_trainable"]
