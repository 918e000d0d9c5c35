"""The classifier that tries to tell two samples apart, on toys with known answers."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.evaluation import samples
from calograin.evaluation.measured import Measured
from calograin.evaluation.samples import Comparison, View
from calograin.evaluation.structure import Lattice, find_neighbours
from calograin.evaluation.two_sample import Discrimination, discriminate
from calograin.study.design import ReadoutSettings
from calograin.workflow.validation import compare_files
from helpers import make_events
from in_process import printed_by
from pydantic import TypeAdapter
from scipy.special import ndtr

ENCODING = Encoding.parse("layer:8,x:32:-16,y:-16")


def told_apart(reference, candidate, beam=None):
    features = np.concatenate([reference, candidate])
    beam = np.zeros((len(features), 0)) if beam is None else beam
    return discriminate({"all": features}, np.arange(len(features)) >= len(reference), beam)


@pytest.mark.parametrize(("shift", "events"), [(0, (200, 500)), (2, (500, 500))])
def test_the_error_covers(shift, events):
    """Of two Gaussians, the best possible AUC is Φ(shift / √2). A classifier of so few events falls a little short."""
    generator = np.random.default_rng(1)
    found = [
        told_apart(generator.normal(size=(events[0], 4)), generator.normal([shift, 0, 0, 0], size=(events[1], 4)))
        for _ in range(100)
    ]
    values, errors = np.array([each.auc for each in found]).T
    assert values.std() / errors.mean() == pytest.approx(1, abs=0.2)
    assert values.mean() == pytest.approx(ndtr(shift / np.sqrt(2)), abs=0.02 if shift else 0.006)
    alarms = sum(each.p_value < 0.05 for each in found)
    assert alarms == 100 if shift else 1 <= alarms <= 10


def test_a_correlation_is_found_where_every_feature_alone_agrees():
    reference, candidate = np.random.default_rng(2).normal(size=(2, 3000, 10))
    candidate[:, 1] = 0.8 * candidate[:, 0] + 0.6 * candidate[:, 1]
    assert told_apart(reference, candidate).auc.value > 0.6


def test_small_shifts_in_many_features_add_up():
    reference, candidate = np.random.default_rng(3).normal(size=(2, 4000, 100))
    assert told_apart(reference, candidate + 0.05).auc.value > 0.59  # The best possible is 0.638.


@pytest.mark.parametrize("flaw", [0, 0.5])
def test_a_difference_in_the_spectrum_is_not_learnt_and_hides_no_flaw(flaw):
    generator = np.random.default_rng(4)
    energy = np.concatenate([generator.uniform(1, 70, 3000), generator.triangular(1, 70, 70, 3000)])
    noise = generator.normal(size=(6000, 5))
    noise[3000:, 0] += flaw
    features = energy[:, None] + 0.2 * np.sqrt(energy)[:, None] * noise
    assert told_apart(features[:3000], features[3000:]).auc.value > 0.6

    auc = told_apart(features[:3000], features[3000:], np.log(energy)[:, None]).auc
    assert auc.value > 0.58 if flaw else abs(auc.value - 0.5) < 2.5 * auc.error


def test_too_few_events_or_separate_beams_give_no_figure_and_no_information_gives_one_half():
    events = np.random.default_rng(5).normal(size=(300, 2))
    assert told_apart(events[:99], events[99:]) is None
    assert told_apart(events[:150], events[150:], np.repeat([[1.0], [2.0]], 150, axis=0)) is None
    blind = told_apart(np.ones((150, 2)), np.ones((150, 2)))
    assert (blind.auc.value, blind.p_value) == pytest.approx((0.5, 1))


def test_neighbours_are_found_across_zero_and_unread_layers_but_not_across_events():
    cells = ENCODING.encode(layer=[3, 3, 7, 15, 3, 3], x=[-1, 0, 0, 0, 1, 1], y=[0, 0, 0, 0, 0, 1])
    hits = Hits(np.array([0, 4, 4, 6]), cells, np.float32([1, 2, 3, 4, 5, 6]))
    found = find_neighbours(hits, Lattice.of(hits, ENCODING))
    assert found.counts.tolist() == [1, 2, 1, 0, 1, 1]
    assert found.shared.tolist() == [[2, 1, 0], [0, 0, 0], [0, 0, 5]]


def toy_sample(path, seed, straight_share=0.0, events=400):
    """Each layer has one hit. Some lie straight behind the one before, which changes no profile."""
    generator = np.random.default_rng(seed)
    layers = 12
    across = generator.integers(-4, 5, (events, layers, 2))
    for layer in range(1, layers):
        straight = generator.random(events) < straight_share
        across[straight, layer] = across[straight, layer - 1]
    x, y = across.reshape(-1, 2).T
    layer = np.tile(np.arange(layers), events)
    energy = generator.uniform(1, 2, len(x)).astype(np.float32)
    position = np.column_stack([x, y, 10 + layer]).astype(np.float32)
    hits = Hits(layers * np.arange(events + 1), ENCODING.encode(layer=layer, x=x, y=y), energy, position)
    columns = truth_columns(make_events(hits, np.ones(events))) | {"Hits": hit_column(hits)}
    write(path, TRUTH | {"Hits": "CalorimeterHit"}, metadata({}, {"Hits": str(ENCODING)}, {}), [columns])
    return path


def test_a_flaw_that_no_profile_shows_is_found_and_named(tmp_path):
    reference = toy_sample(tmp_path / "1.root", 1)
    page = tmp_path / "page.html"
    printed = printed_by("compare", reference, toy_sample(tmp_path / "2.root", 2, 0.1), "-o", page)
    assert "spectra pass" in printed
    assert "A classifier tells the samples apart: its AUC is 0.8" in printed
    assert "They differ most in the adjoining pairs" in printed
    assert "The classifier's AUC is 0.8" in page.read_text()


def test_samples_of_one_source_pass_and_only_so_many_events_are_classified(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MOST_CLASSIFIED", 250)
    files = toy_sample(tmp_path / "1.root", 1), toy_sample(tmp_path / "2.root", 2, events=1000)
    comparison = compare_files(*files, tmp_path / "page.html", ReadoutSettings())
    assert comparison.events == (400, 1000)
    assert "A classifier finds no difference" in comparison.verdict()
    assert comparison.views[0].classifier.auc.error == pytest.approx(np.sqrt(2 / (12 * 0.8 * 250)), rel=0.05)
    assert TypeAdapter(Comparison).validate_json(json.dumps(asdict(comparison))).verdict() == comparison.verdict()


@pytest.mark.parametrize(
    ("aucs", "error", "words"),
    [
        ((0.505, 0.495), 0.005, "cannot tell the samples apart"),
        ((0.515, 0.5), 0.005, "tells the samples apart: "),
        ((0.51, 0.5), 0.003, "tells the samples apart, though by no more than an AUC of 0.52"),
        ((0.5, 0.5), 0.02, "too few to rule out 0.52"),
        ((0.549, 0.5), 0.02, "too few to rule out 0.52"),  # p = 0.007, but in one of two views.
    ],
)
def test_the_verdict_claims_only_what_the_errors_allow(aucs, error, words):
    blank = View("", "", {}, {}, {})
    views = [
        replace(blank, name=name, classifier=Discrimination(Measured(auc, error), ndtr((0.5 - auc) / error), "core"))
        for name, auc in zip(("fine", "merged"), aucs, strict=True)
    ]
    assert words in Comparison(("a", "b"), (1, 1), views).verdict()
