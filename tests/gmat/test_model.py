"""The model as a notebook uses it, and its file."""

import numpy as np
import pytest
import safetensors
import torch
from sklearn.datasets import load_digits, make_blobs

from gmat import GMAT
from gmat.errors import InputError, ModelFileError, NotTrainedError
from gmat.inputs import as_samples
from gmat.mixture import file
from gmat.records import Report

X, Y = make_blobs(300, 3, centers=3, random_state=0)
CENTRES = [[0, 0], [12, 0], [0, 30]]
APART = make_blobs(300, centers=CENTRES, random_state=0)[0]
DIGITS = load_digits()


@pytest.fixture(scope="module")
def digits():
    return GMAT().fit(DIGITS.images[:600], DIGITS.target[:600])


def test_the_seed_decides_everything_and_torchs_own_is_untouched():
    state = torch.get_rng_state()
    first, second = (GMAT(seed=5).fit(DIGITS.data[:200]).assign(DIGITS.data).weights for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


def test_chunks_give_the_same_model_as_one_array():
    chunks = [as_samples(X[start : start + 70], Y[start : start + 70]) for start in range(0, 300, 70)]
    np.testing.assert_allclose(GMAT().fit(chunks).assign(X).weights, GMAT().fit(X, Y).assign(X).weights)


def test_progress_rises_and_raising_from_it_leaves_the_model_as_it_was():
    steps = []
    model = GMAT().fit(X, progress=steps.append)
    fractions = [step.fraction for step in steps]
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0.9
    assert [step.cycle for step in steps if step.cycle] == model.report.cycles
    before = model.assign(X).weights

    def stop(step):
        if step.fraction > 0.8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X + 50, progress=stop)
    np.testing.assert_array_equal(model.assign(X).weights, before)


def test_questions_that_have_no_answer_say_why():
    with pytest.raises(NotTrainedError):
        GMAT().predict(X)
    with pytest.raises(InputError, match="expected 3"):
        GMAT().fit(X).partial_fit(X[:, :2])
    with pytest.raises(InputError, match="max_prototypes"):
        GMAT(max_prototypes=2).fit(X, Y)


def test_explain_points_at_the_pixels_that_were_changed(digits):
    image = DIGITS.images[700].copy()
    image[2:5, 7] = 16
    (explanation,) = digits.explain(image[None])
    assert explanation.weights[0].prototype == digits.assign(image[None]).prototype[0]
    assert sum(weight.weight for weight in explanation.weights) == pytest.approx(1, abs=1e-5)
    worst = explanation.features.deviating[:3]
    assert {finding.name for finding in worst} == {f"pixel ({row}, 7)" for row in (2, 3, 4)}
    assert all(finding.value == pytest.approx(16, abs=0.01) and finding.high < 10 for finding in worst)


def test_prototypes_decode_to_their_digits(digits):
    for prototype in digits.prototypes:
        mean = DIGITS.images[:600][DIGITS.target[:600] == int(prototype.label)].mean(0)
        np.testing.assert_allclose(digits.profile(prototype.id).mean, mean, atol=0.01)
        np.testing.assert_allclose(digits.picture(prototype.id)[..., 0], mean * 255 / 16, atol=1)
        assert (digits.predict(digits.generate(prototype.id, 10)) == prototype.label).mean() >= 0.9


def test_samples_lie_by_their_prototype_on_the_map(digits):
    gaps = np.linalg.norm(digits.project(DIGITS.images[600:800])[:, None] - digits.project(), axis=2)
    assert (gaps.argmin(1) == digits.assign(DIGITS.images[600:800]).prototype).mean() > 0.85


def test_labelling_prototypes_passes_over_a_merged_id_and_an_unknown_one():
    model = GMAT().fit(APART)
    first, second, third = model.predict(CENTRES).tolist()
    model.merge([first, second]).label_prototypes({first: "near", 99: "lost", third: "far"})
    assert model.predict(CENTRES).tolist() == [None, None, "far"]
    merged, unknown = model.report.warnings
    assert f"Prototype {first} has been merged" in merged
    assert unknown == "Prototype 99 is not in this version, so its label was passed over."


def test_successors_are_the_new_prototypes_that_take_an_old_ones_samples():
    old, new = GMAT().fit(APART), GMAT()
    first, second, third = old.predict(CENTRES).tolist()
    joined = old.merge([first, second]).predict(CENTRES)[0]
    new.next_id = old.next_id
    now = new.fit(APART).predict(CENTRES).tolist()
    successors = old.successors_in(new, APART)
    assert (successors[joined], successors[third], successors[first]) == (sorted(now[:2]), now[2:], [joined])


def test_two_reports_make_one():
    first = Report(kind="update", rows=9, seconds=1, prototypes=2, added=[1], warnings=["a"])
    later = Report(
        kind="teach", rows=4, seconds=2, prototypes=3, added=[2], warnings=["b"], held_reason="why"
    )
    assert first.followed_by(later) == Report(
        kind="update", rows=9, seconds=3, prototypes=3, added=[1, 2], warnings=["a", "b"], held_reason="why"
    )


def test_a_saved_model_answers_and_learns_as_before(digits, tmp_path):
    digits.save(tmp_path / "model")
    loaded, x = GMAT.load(tmp_path / "model"), DIGITS.images[600:700]
    for field in ("weights", "label", "novelty_score", "is_novel"):
        np.testing.assert_array_equal(getattr(loaded.assign(x), field), getattr(digits.assign(x), field))
    assert (loaded.tree, loaded.next_id) == (digits.tree, digits.next_id)
    assert loaded.partial_fit(x).report.added == []
    with safetensors.safe_open(tmp_path / "model", "numpy") as opened:
        assert opened.metadata()["gmat_format"] == "2"


def test_a_damaged_or_newer_file_is_refused(monkeypatch):
    model = GMAT().fit(X)
    data = model.to_bytes()
    for damaged in (
        b"",
        b"not a model",
        data[:-1],
        data[:-9] + b"x" + data[-8:],
        data.replace(b"seed", b"seek"),
    ):
        with pytest.raises(ModelFileError, match="damaged"):
            GMAT.from_bytes(damaged)
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT", 3)
        newer = model.to_bytes()
    with pytest.raises(ModelFileError, match="format 3, from a newer release"):
        GMAT.from_bytes(newer)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_model_learned_on_a_gpu_serves_on_a_cpu():
    x, y = DIGITS.images, DIGITS.target
    model = GMAT(device="cuda").fit(x[y < 3]).partial_fit(x[y == 3]).partial_fit(x[y > 3], y[y > 3]).grow()
    assert (GMAT.from_bytes(model.to_bytes()).predict(x[y > 3]) == y[y > 3].astype(str)).mean() > 0.95
