"""The two things that statistics are gathered of: a simulation's frames, and a rollout."""

import json
from collections.abc import Iterator
from typing import Any

from scalesplit.data.dataset import Dataset
from scalesplit.data.provenance import digest, frame_digest, reading_options
from scalesplit.data.readers.predictions import MARK
from scalesplit.errors import ScaleSplitError
from scalesplit.execution.rollout import Start, rollout
from scalesplit.execution.stores import stored_frames, stored_static
from scalesplit.execution.surrogate import require_members
from scalesplit.execution.workspace import Workspace
from scalesplit.model.frames import Frames
from scalesplit.workflows.predict import Forecast


class SimulatedFlow:
    """The frames of one trajectory from `start` on."""

    def __init__(self, data: Dataset, trajectory: int, start: int, workspace: Workspace) -> None:
        count = data.frame_count(trajectory)
        if not -count <= start < count:
            raise ScaleSplitError(f"{data.name} has frames 0 to {count - 1}, and no frame {start}.")
        self.data, self.trajectory, self.start = data, trajectory, start % count
        self.workspace, self.first = workspace, stored_frames(data, [(trajectory, self.start)])
        solids = stored_static(data, [trajectory]) if data.statics.has_solids else None
        self.solids = solids and workspace.hold(solids)
        # Where each member of a rollout stands.
        self.starts: list[Start] = []

    def require_steps(self, steps: int) -> None:
        if steps > (count := self.data.frame_count(self.trajectory) - self.start):
            raise ScaleSplitError(
                f"{self.data.name} has {count} frames from frame {self.start} on, not {steps}."
            )

    def request(self) -> dict[str, Any]:
        """All that decides the frames, by the words that a refusal uses."""
        return {
            "starting frame": frame_digest(self.data, self.trajectory, self.start),
            "way of reading the data": reading_options(self.data),
            "--trajectory": self.trajectory % self.data.trajectory_count,
        }

    def attributes(self) -> dict[str, Any]:
        mark = self.data.prediction
        source = {"source": "simulation"} if mark is None else {MARK: json.dumps(mark)}
        return {"source": "surrogate", **source, "start_frame": self.start}

    def frames(self, done: int, steps: int) -> Iterator[tuple[list[Frames], str]]:
        """Each member's frame, with a name for messages."""
        for index in range(self.start + done, self.start + steps):
            frames = self.workspace.hold(stored_frames(self.data, [(self.trajectory, index)]))
            yield [frames], f"Frame {index} of {self.data.name}"


class PredictedFlow(SimulatedFlow):
    """The frames after `start`. Members advance together, so a longer run begins as a shorter."""

    def __init__(self, forecast: Forecast, start: int, members: int | None, seed: int) -> None:
        super().__init__(forecast.data, forecast.trajectory, start, forecast.workspace)
        require_members(forecast.model, members, seed)
        first, self.forecast, self.seed = forecast.start(start).held(self.workspace), forecast, seed
        self.starts = [first.drawing(seed, member) for member in range(members or 1)]
        self.mark = forecast.mark()

    def require_steps(self, steps: int) -> None:
        if (forcing := self.starts[0].forcing) is not None:
            forcing(steps)

    def request(self) -> dict[str, Any]:
        weights = self.forecast.model.state_dict().values()
        return super().request() | {
            "model": digest(b"".join(one.numpy(force=True).tobytes() for one in weights)),
            "--members": len(self.starts),
            "--seed": self.seed,
            "--precision": self.mark["precision"],
        }

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {
            "source": "surrogate",
            MARK: json.dumps(self.mark),
            "members": len(self.starts),
            "seed": self.seed,
            "time_step": self.forecast.interval,
        }

    def frames(self, done: int, steps: int) -> Iterator[tuple[list[Frames], str]]:
        model, intervals = self.forecast.model, [self.forecast.interval] * (steps - done)
        # A compiled step rounds otherwise, so a resumed run would soon be another flow.
        rollouts = [
            rollout(model, start, intervals, self.workspace, may_compile=False)
            for start in self.starts
        ]
        for step, predictions in enumerate(zip(*rollouts, strict=True), done + 1):
            self.starts = [
                start.advanced(model, prediction)
                for start, prediction in zip(self.starts, predictions, strict=True)
            ]
            yield [prediction.state for prediction in predictions], f"Step {step}"
