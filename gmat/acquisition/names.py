"""The strategies' names, for code that must start without torch."""

from typing import Literal

Strategy = Literal[
    "auto",
    "random",
    "least_confidence",
    "entropy",
    "margin",
    "information_density",
    "committee",
    "bald",
    "svm_margin",
    "expected_error",
    "badge",
    "core_set",
    "typical",
    "discriminator",
    "novelty",
    "synthesis",
]

MAX_BUDGET = 1000
