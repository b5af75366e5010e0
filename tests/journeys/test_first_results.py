"""What a newcomer tries first, over HTTP and with the default settings."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.model_selection import train_test_split

from gmat.client import Client


@pytest.fixture
def client(service):
    with Client(service.url, service.key) as connection:
        yield connection


def accuracy(client, model, samples, labels):
    score = np.mean([result.label for result in client.assign(model, samples).results] == labels.astype(str))
    print(f"{model}: {score:.2%}")
    return score


@pytest.mark.parametrize("count", [1, 5])
def test_each_blob_gets_one_prototype(client, count):
    centres = [(12 * np.cos(angle), 12 * np.sin(angle)) for angle in np.arange(count) * 2 * np.pi / count]
    client.learn(f"{count}-blobs", make_blobs(1000, centers=centres, random_state=0)[0])
    assert len(client.prototypes(f"{count}-blobs")) == count
    assert len({result.prototype for result in client.assign(f"{count}-blobs", centres).results}) == count


def test_labelled_half_moons(client):
    client.learn("half-moons", *make_moons(1000, noise=0.1, random_state=0))
    assert accuracy(client, "half-moons", *make_moons(2000, noise=0.1, random_state=1)) >= 0.98


@pytest.mark.parametrize("form", ["data", "images"])
def test_digits_learned_in_two_halves_with_the_first_erased(client, form):
    digits, model = load_digits(), f"digit-{form}"
    train, test, labels, truth = train_test_split(digits[form], digits.target, test_size=0.3, random_state=1)
    client.learn(model, train[labels < 5], labels[labels < 5])
    client.erase(model, client.batches(model)[0].id)
    assert client.model(model).stored_rows == 0
    assert client.learn(model, train[labels >= 5], labels[labels >= 5]).activated
    assert accuracy(client, model, test, truth) >= 0.93
