"""The examples in the public classes' docstrings run, and print what they say."""

import doctest

import numpy as np
import pytest

from gmat import GMAT, GMATClassifier
from gmat.inference.predictor import Predictor

CLASSES = (GMAT, Predictor, GMATClassifier)
Y = np.repeat([0, 1], 100)
NAMES = {"np": np, "GMAT": GMAT, "y": Y, "x": np.random.default_rng(0).normal(size=(200, 2)) + 9 * Y[:, None]}
FOUND = [each for cls in CLASSES for each in doctest.DocTestFinder().find(cls, extraglobs=NAMES)]


@pytest.mark.parametrize("test", [each for each in FOUND if each.examples], ids=lambda each: each.name)
def test_the_example_runs(test):
    assert doctest.DocTestRunner().run(test).failed == 0


def test_every_public_method_has_a_docstring():
    members = [each for cls in CLASSES for each in vars(cls).items() if not each[0].startswith("_")]
    assert [name for name, member in members if not member.__doc__] == []
