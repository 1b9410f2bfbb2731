"""What `verify` returns."""

from __future__ import annotations

import json
from typing import TypedDict


class OutputDifference(TypedDict):
    """How far one output lies from the original's. `error` is a relative root mean square."""

    name: str
    largest_difference: float
    error: float


class Verification(str):
    """What was compared, as the command prints it. The attributes hold the figures."""

    compared: int
    largest_difference: float
    outputs: list[OutputDifference]
    random_outputs: list[str]
    notes: list[str]


def verification(text: str, figures: str) -> Verification:
    result = Verification(text)
    vars(result).update(json.loads(figures))
    return result
