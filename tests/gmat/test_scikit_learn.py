"""scikit-learn's habits, and its own checks of them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gmat import GMAT, GMATClassifier
from gmat.errors import InputError, NotTrainedError
from gmat.inference.predictor import Predictor
from gmat.inputs import InputSpec

X, Y = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
FEW = np.where(np.arange(300) < 30, Y, -1)

_DO_NOT_APPLY = {
    GMATClassifier: {"-1 means unlabelled, as in SelfTrainingClassifier": ["classifiers_classes"]},
    GMAT: {
        "`report` and `next_id` are public attributes": [
            "no_attributes_set_in_init",
            "dont_overwrite_parameters",
        ],
        "a bad setting is refused at once": ["do_not_raise_errors_in_init_or_set_params", "set_params"],
        "`input` describes the samples, which may be text": ["n_features_in", "n_features_in_after_fitting"],
        "it refuses these too, but with its own error and words": [
            "complex_data",
            "dtype_object",
            "estimators_empty_data_messages",
            "estimators_nan_inf",
            "fit2d_predict1d",
        ],
        "labels must have a length": ["transformer_data_not_an_array"],
        "the check subtracts predictions, and labels come back as strings": [
            "estimators_pickle",
            "fit_idempotent",
            "methods_sample_order_invariance",
            "methods_subset_invariance",
        ],
    },
}


def not_applicable(estimator):
    return {f"check_{name}": why for why, names in _DO_NOT_APPLY[type(estimator)].items() for name in names}


@parametrize_with_checks([GMAT(), GMATClassifier()], expected_failed_checks=not_applicable)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_a_search():
    found = clone(make_pipeline(StandardScaler(), GMAT(seed=3))).fit_predict(X)
    assert len(set(zip(found, Y, strict=True))) == len(set(found)) == 3
    assert cross_val_score(GMAT(), X, Y, cv=2).tolist() == [1, 1]
    assert cross_val_score(GMAT(), X, cv=2) == pytest.approx([-1, -1], abs=0.3)
    search = GridSearchCV(GMATClassifier(GMAT()), {"model__granularity": [1, 2]}, scoring="f1_macro", cv=2)
    best = search.fit(X, Y).best_estimator_
    assert search.best_score_ == 1
    assert best.model_.settings.granularity == search.best_params_["model__granularity"]


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text()
    exec(page.split("```python")[1].partition("```")[0], {})


def test_a_clone_has_the_parameters_and_nothing_learned():
    model = GMAT(granularity=2, random_state=4, input=InputSpec(kind="vector")).fit(X)
    assert model.settings.seed == 4
    assert clone(model).get_params() == GMAT(**model.get_params()).get_params() == model.get_params()
    assert clone(model).input == InputSpec(kind="vector")
    for error in (NotFittedError, NotTrainedError):
        with pytest.raises(error):
            clone(model).predict(X)


def test_two_names_for_one_thing_may_not_disagree():
    with pytest.raises(InputError, match="another name for `seed`"):
        GMAT(seed=1, random_state=2)
    with pytest.raises(InputError, match="another name for `labels`"):
        GMAT().fit(X, y=Y, labels=Y)
    assert GMAT().fit(X, y=Y).to_bytes() == GMAT().fit(X, labels=Y).to_bytes()


@pytest.mark.parametrize("labels", [None, np.array([10, 2, 33])[Y]])
def test_the_answers_agree_with_assign(labels):
    model, probes = GMAT().fit(X, labels), np.vstack([X, [[4.5, 0], [40, 40]]])
    assigned, proba = model.assign(probes), model.predict_proba(probes)
    assert model.classes_.tolist() == ([0, 1, 2] if labels is None else ["10", "2", "33"])
    np.testing.assert_array_equal(model.classes_[proba.argmax(1)], model.predict(probes))
    np.testing.assert_allclose(proba.max(1), assigned.weight if labels is None else assigned.confidence)
    np.testing.assert_allclose(model.score_samples(probes), -assigned.novelty_score)
    distances = {weight.prototype: weight.distance for weight in model.explain(probes[-2:-1])[0].weights}
    assert model.transform(probes)[-2] == pytest.approx([distances[each.id] for each in model.prototypes])


def test_labels_are_those_of_the_last_fit_and_cost_nothing_until_used(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Predictor, "predict")
        model = GMAT().fit(X)
    then = model.predict(X)
    np.testing.assert_array_equal(model.merge([0, 1]).labels_, then)
    model.partial_fit(X[:50])
    pickled = pickle.dumps(model)
    assert X[0].tobytes() not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).labels_, model.predict(X[:50]))
    assert not hasattr(GMAT.from_bytes(model.to_bytes()), "labels_")


def test_minus_one_is_a_label_with_a_warning_where_it_looks_like_a_gap():
    with pytest.warns(UserWarning, match="give None") as caught:
        assert "-1" in GMAT().fit(X, FEW).classes_
        GMAT().query(X, 1, labels=FEW)
        GMAT().fit(X).partial_fit(X, FEW)
    assert [each.filename for each in caught] == [__file__] * 3
    GMAT().fit(X, Y - 2)  # any warning fails a test
    GMAT().fit(X, np.where(Y, 1, -1)).partial_fit(X[Y == 0], Y[Y == 0] - 1)


def test_the_classifier_keeps_the_labels_type_and_takes_minus_one_as_unlabelled():
    np.testing.assert_array_equal(GMATClassifier().fit(X, FEW).predict(X), Y, strict=True)
    names = np.array(["1.0", "1", " b"], object)  # GMAT itself would respell these
    np.testing.assert_array_equal(
        GMATClassifier().fit(X, np.where(FEW < 0, -1, names[Y])).predict(X), names[Y]
    )
    partly = GMATClassifier().fit(X, np.where(Y == 2, -1, Y))
    assert partly.predict_proba([[0, 9]])[0] == pytest.approx([0.5, 0.5], abs=0.01)
    with pytest.raises(InputError, match="Every label is -1"):
        GMATClassifier().fit(X, np.full(300, -1))
