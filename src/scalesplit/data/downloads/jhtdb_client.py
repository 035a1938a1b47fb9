"""Cutouts through givernylocal, with retries. The token travels in URLs and must not get out."""

import itertools
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from scalesplit.data.downloads.destination import import_client
from scalesplit.errors import ScaleSplitError
from scalesplit.grid.regions import Region, extent
from scalesplit.progress import note

TOKEN_VARIABLE = "JHTDB_TOKEN"
RETRY_SECONDS = (2, 10, 60, 300)
# The client raises plain exceptions; only their text tells a refusal from a busy server.
REFUSAL = re.compile(r"HTTP Error 40[0-4]|testing authorization token")


class Archive:
    """One of JHTDB's data sets."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not self._token:
            raise ScaleSplitError(
                f"Set {TOKEN_VARIABLE} to your JHTDB token; "
                "turbulence@lists.johnshopkins.edu gives them out."
            )
        self._client = import_client("givernylocal.turbulence_toolkit")

    def connect(self, folder: Path) -> None:
        """Fetch the archive's description. The client wants a folder, and writes nothing there."""
        for failures in itertools.count():
            self._cube = self._ask(
                lambda: self._client.turb_dataset(self._title, str(folder), self._token), failures
            )
            if self._cube is not None:
                return

    def cutout(
        self, variable: str, step: int, region: Region, stride: int, failures: int = 0
    ) -> Float[np.ndarray, "channel x y z"]:
        """A box of the grid made of every `stride`-th point; steps count from 1."""
        # The archive's ranges count from 1 and include both ends.
        spans = [(span.start * stride + 1, (span.stop - 1) * stride + 1) for span in region]
        ranges, strides = np.array([*spans, (step, step)]), np.array([stride] * 3 + [1])
        reply = self._ask(
            lambda: self._client.getCutout(self._cube, variable, ranges, strides, verbose=False),
            failures,
        )
        if reply is not None:
            (values,) = reply.data_vars.values()
            return values.to_numpy().T
        # A busy server fails large requests first, so the box is asked for again in halves.
        axis = int(np.argmax(extent(region)))
        start, stop = region[axis].start, region[axis].stop
        halves = []
        for cut in itertools.pairwise(sorted({start, (start + stop) // 2, stop})):
            x, y, z = (slice(*cut) if other == axis else region[other] for other in range(3))
            halves.append(self.cutout(variable, step, (x, y, z), stride, failures + 1))
        return np.concatenate(halves, axis + 1)

    def _ask(self, request: Callable[[], Any], failures: int) -> Any:
        """None, after a wait, if the request failed and is worth another try."""
        # urllib3 logs URLs.
        level = logging.root.manager.disable
        logging.disable()
        try:
            return request()
        except Exception as error:
            cause = self._without_token(str(error))
        finally:
            logging.disable(level)
        # Raised out here, so that the client's own error is not attached to ours.
        if REFUSAL.search(cause):
            raise ScaleSplitError(f"JHTDB refused the request; check {TOKEN_VARIABLE}: {cause}")
        if failures == len(RETRY_SECONDS):
            raise ScaleSplitError(f"JHTDB failed; run the same command to resume: {cause}")
        note(f"JHTDB failed, trying again in {RETRY_SECONDS[failures]} s: {cause}")
        time.sleep(RETRY_SECONDS[failures])
        return None

    def _without_token(self, text: str) -> str:
        text = re.sub(r"token=\S*", "token=(hidden)", text.replace(self._token, "(hidden)"))
        return " ".join(text.split())
