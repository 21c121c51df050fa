"""What the command line prints as warnings, for the functions whose result has no place for them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable


def issue_warnings(messages: Iterable[str]) -> None:
    """To be called by a public function under `collecting_rarely`, so that each points at the user's line."""
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=4)
