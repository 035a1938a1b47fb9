"""The base of everything that users configure and runs store as JSON."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError


def _words(value: Any) -> Any:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
    return re.findall(r"[^\s,'\"]+", text) if isinstance(text, str) else value


# One name or several, in a list or between commas.
Names = Annotated[tuple[str, ...], BeforeValidator(_words)]


class Settings(BaseModel):
    """Immutable, and strict about names so that a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def difference_from(self, other: Self, **phrases: str) -> str | None:
        """The first value here that `other` lacks, in words; `phrases` stand in for digests."""
        theirs = other.model_dump(mode="json")
        for key, value in self.model_dump(mode="json").items():
            if value != theirs[key]:
                return phrases.get(key, f"{key} {json.dumps(value)}")
        return None


def first_problem(error: ValidationError) -> str:
    """One line on what pydantic refused."""
    problem = error.errors()[0]
    reason = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {reason}".removeprefix(": ")
