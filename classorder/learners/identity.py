"""A run's identity: all that can change its numbers."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from ..datasets.dataset import SplitName


class Identity(BaseModel):
    """The device is not part of it."""

    model_config = ConfigDict(frozen=True)

    method: str  # a built-in name, MODULE:CLASS, "command" or a framework's name
    seed: int
    split: SplitName
    phases: list[list[str]]
    data: str  # a fingerprint of the samples as they are fed
    settings: dict[str, Any] = {}  # plain values that the user chose
    code: dict[str, str] = {}  # the user's files by name, each with its hash
    revision: int = 1  # of our own code for this learner
