"""GMAT under scikit-learn's rules for a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gmat.errors import InputError
from gmat.model import GMAT
from gmat.records import Array


class GMATClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of (n, d) numbers. Labels keep their type, and -1 means unlabelled.

    `model` is a `GMAT` whose parameters to use, and `random_state` replaces its seed. The trained copy is
    `model_`, whose labels are positions in `classes_`.

    >>> few = np.where(np.arange(200) % 20, -1, y)
    >>> GMATClassifier().fit(x, few).predict([[0, 0], [9, 9]]).tolist()
    [0, 1]
    """

    def __init__(self, model: GMAT | None = None, *, random_state: Any = None) -> None:
        self.model = model
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn (n, d) samples and their (n,) labels, from nothing."""
        X, y = validate_data(self, X, y)
        labelled = y != -1
        if not labelled.any():
            raise InputError("Every label is -1, which means unlabelled. Label some samples, or use GMAT.")
        check_classification_targets(y[labelled])
        codes = np.full(len(y), None)
        classes, codes[labelled] = np.unique(y[labelled], return_inverse=True)
        model = GMAT() if self.model is None else clone(self.model)
        self.model_ = model.set_params(random_state=self.random_state).fit(X, codes)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """(n, len(classes_)) probabilities. Weight on prototypes without a label is shared out evenly."""
        check_is_fitted(self, "model_")
        shares = self.model_.predict_proba(validate_data(self, X, reset=False))
        proba = np.zeros((len(shares), len(self.classes_)))
        proba[:, self.model_.classes_.astype(int)] = shares
        proba /= proba.sum(1, keepdims=True).clip(min=1)
        return proba + (1 - proba.sum(1, keepdims=True)).clip(min=0) / len(self.classes_)

    def predict(self, X: Any) -> Array:
        """(n,) labels: always one of `classes_`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
