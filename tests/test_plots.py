"""The plots of a toy study with every kind of task. Their geometry is measured in pixels."""

import re
from itertools import combinations

import numpy as np
import pytest
from calograin.campaign.conclusions import conclude
from calograin.campaign.contests import Contest, DesignFacts, EventFacts
from calograin.campaign.requirements import plan_limits
from calograin.campaign.tasks import plan_tasks
from calograin.edm.truth import TRUTH
from calograin.evaluation.measured import Measured
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.evaluation.samples import PROFILES, Comparison, Profile, View
from calograin.readout.size import Size
from calograin.report import pages
from calograin.report.figures import add_caption, add_legend, as_pdf, draw_points, new_stack, value_axis
from calograin.report.labels import label_points
from calograin.study.load import load_study
from calograin.tasks.base import Answers
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.transforms import Bbox

STUDY = """
detector.geometry = "siw"
train.events = 1000
test = { energies = ["2 GeV", "10 GeV", "50 GeV"], events = 400 }
designs = { baseline.cell_size = "5 mm", a-design-with-a-long-name-as-users-give.cell_size = "8 mm" }
scans.cells.cell_size = ["2 mm", "4 mm", "10 mm", "20 mm"]
beams.photons = { particle = "gamma", position_spread = "20 mm", angle_spread = "5 deg" }
beams.pions = { particle = "pi0", position_spread = "20 mm", angle_spread = "5 deg" }
tasks.energy = { kind = "energy", beams = ["photons"], estimators = ["default"] }
tasks.pointing = { kind = "axis", beams = ["photons"], estimators = ["default"] }
tasks.pi0.kind = "identity"
requirements = [{ energy = "10 GeV", angle = "10 mrad" }, { energy = "50 GeV", pass_90 = "5%" }]
"""
CELL_SIZES = (5, 8, 2, 4, 10, 20)
EVENTS = 400


def toy_answers(energy, cell, beams, generator):
    """Every task's outputs at once. All get worse with the cells' size."""
    truth = np.zeros(EVENTS * len(beams), TRUTH)
    truth["energy"], truth["beam"] = energy, np.repeat(beams, EVENTS)
    truth["vertex"][:, :2] = generator.uniform(-20, 20, (len(truth), 2))
    direction = generator.normal([0, 0, 1], [0.05, 0.05, 0], (len(truth), 3))
    truth["direction"] = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    width = np.full(len(truth), np.hypot((0.16 + 0.001 * cell) * energy**0.5, 0.01 * energy))
    shift = np.full(len(truth), (1.5 + 0.12 * cell) / energy**0.5)
    apart = 4.5 - 0.08 * cell - 0.02 * energy
    signal = 1 / (1 + np.exp(generator.normal(apart * truth["beam"])))
    outputs = {
        "estimate": generator.normal(energy, width),
        "uncertainty": width,
        "hits": np.ones(len(truth)),
        "axis_point": generator.normal(truth["vertex"], shift[:, None] * [1, 1, 0]),
        "axis_direction": generator.normal(truth["direction"], shift[:, None] * [0.01, 0.01, 0]),
        "position_error": shift,
        "angle_error": shift / 100,
        "probability": np.column_stack([signal, 1 - signal]),
    }
    return Answers(outputs, truth)


def toy_contest(planned, designs, generator):
    task = planned.task
    (beam,) = task.judged
    results = []
    for (name, facts), cell in zip(designs.items(), CELL_SIZES, strict=True):
        points = {each: toy_answers(each, cell, task.beams_behind(beam), generator) for each in (2.0, 10.0, 50.0)}
        scores = task.scores(points, beam)
        history = {"training": [3, 2, 1.5], "validation": [3, 2.2, 1.9]}
        results.append(Result(name, "default", scores, history, facts.size, [scores, scores], scores.figure))
    events = EventFacts("pi0", "gamma and pi0", against="gamma") if beam else EventFacts("gamma", "gamma")
    return Contest(task, task.beams[beam], Ranking(results, "baseline", "default"), events)


def toy_comparison():
    """Its radii span little more than a decade."""
    bins = [Measured(1, 0.1)] * 16
    edges = np.linspace(0, 2000, 17), np.geomspace(40, 600, 17), np.geomspace(1e-8, 1, 17)
    profiles = {name: Profile(each.tolist(), bins, bins, []) for name, each in zip(PROFILES, edges, strict=True)}
    return Comparison(("full Geant4", "the library"), (1, 1), [View("fine", "", {}, {}, profiles)], particles=[22])


def toy_report(folder):
    """The arguments of study_page."""
    generator = np.random.default_rng(1)
    (folder / "study.toml").write_text(STUDY)
    study = load_study(folder / "study.toml")
    shower = generator.normal([[0], [0], [100], [1]], [[5], [5], [30], [0.1]], (4, 100)).round()
    designs = {
        name: DesignFacts([name], shower, "", Size(30 * (200 // cell) ** 2, 1, True))
        for name, cell in zip(study.designs, CELL_SIZES, strict=True)
    }
    tasks = plan_tasks(study)
    contests = [toy_contest(planned, designs, generator) for planned in tasks]
    conclusions = conclude(study, contests, designs, plan_limits(study.requirements, tasks))
    return study, conclusions, contests, designs, {}, [], {"photons": toy_comparison()}


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """By name, drawn as pixels in place of PDF and SVG."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "as_pdf", drawn)
        patch.setattr(pages, "as_data_url", lambda figure: "")
        return pages.study_page(*toy_report(tmp_path_factory.mktemp("plots")))[1]


def drawn(figure):
    FigureCanvasAgg(figure).draw()
    return figure


def texts(figure):
    """Those that are seen. An axis keeps labels for ticks beyond its limits."""
    unseen = set()
    for axis in (each for axes in figure.axes for each in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        for ticks, used in ((axis.majorTicks, axis.get_majorticklocs()), (axis.minorTicks, axis.get_minorticklocs())):
            for number, tick in enumerate(ticks):
                if number >= len(used) or not low <= tick.get_loc() <= high or not axis.axes.get_visible():
                    unseen.update((tick.label1, tick.label2))
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in unseen]


def markers(axes):
    for line in (each for each in axes.lines if each.get_marker() != "None"):
        radius = line.get_markersize() / 2 * axes.figure.dpi / 72
        for centre in line.get_transform().transform(line.get_xydata()):
            if axes.bbox.contains(*centre):
                yield Bbox([centre - radius, centre + radius])


def faults(figure):
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts(figure)]
    page = figure.bbox.padded(1)
    found = [f"{name} is cut" for name, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))]
    found += [f"{a} hides {b}" for (a, one), (b, other) in combinations(boxes, 2) if one.padded(-1).overlaps(other)]
    for axes in figure.axes:
        points = list(markers(axes))
        found += [f"{name} hides a point" for name, box in boxes if box.count_overlaps(points)]
        found += ["a legend hides a plot" for each in figure.legends if each.get_window_extent().overlaps(axes.bbox)]
    return found


def words(figure):
    return [text.get_text() for text in texts(figure)]


def test_every_task_has_its_plots_and_nothing_in_them_is_hidden(figures):
    assert figures.keys() >= {
        *("resolution", "linearity", "pareto", "terms", "scan-cells-resolution", "scan-cells-terms", "distributions"),
        "library-fine",
        *(f"pointing-{name}" for name in ("angle", "position", "pulls", "pareto", "requirement-1", "scan-cells-terms")),
        *(f"pi0-{name}" for name in ("pass_90", "passing", "pareto", "requirement-1", "scan-cells-pass_90")),
    }
    assert {name: found for name, figure in figures.items() if (found := faults(figure))} == {}


def test_a_kind_of_task_that_a_user_adds_gets_the_general_plots(tmp_path, monkeypatch):
    study, _, (_, pointing, _), designs, *_ = toy_report(tmp_path)
    monkeypatch.setattr(type(pointing.task), "kind", "own")
    monkeypatch.setattr(pages, "as_pdf", drawn)
    monkeypatch.setattr(pages, "as_data_url", lambda figure: "")
    _, figures = pages.study_page(study, conclude(study, [pointing], designs, []), [pointing], designs, {}, [], {})
    assert figures.keys() >= {f"pointing-{name}" for name in ("angle_core", "figures", "pareto", "scan-cells-terms")}
    assert len(figures["pointing-figures"].axes) == 4
    assert [fault for figure in figures.values() for fault in faults(figure)] == []


def test_every_plot_names_its_particle(figures):
    for name, figure in figures.items():
        assert ("π⁰" if name.startswith("pi0") else "γ") in figure.get_suptitle(), name


def test_every_design_is_named_beside_its_point(figures):
    for name in ("pareto", "terms", "pointing-requirement-1", "pi0-pareto"):
        for axes in figures[name].axes:
            assert len({text.get_text() for text in axes.texts}) == len(CELL_SIZES), name
    assert "Limit: 10 mrad" in words(figures["pointing-requirement-1"])


def test_the_curve_that_is_drawn_is_the_one_that_is_quoted(figures):
    figure = figures["resolution"]
    (label,) = (text for text in words(figure) if text.startswith("baseline:"))
    alpha, alpha_error, constant = map(float, re.findall(r"\d+\.?\d*", label)[:3])
    assert alpha == pytest.approx(16.5, abs=3 * alpha_error)
    energy, resolution = next(line for line in figure.axes[0].lines if len(line.get_xdata()) > 3).get_data()
    assert resolution == pytest.approx(np.hypot(alpha / energy**0.5, constant), rel=0.005)


def test_the_curve_of_passing_shares_goes_through_the_quoted_figures(figures):
    points, _, _, curve = figures["pi0-passing"].axes[0].lines[:4]
    assert np.interp([90, 95, 99], *curve.get_data()) == pytest.approx(points.get_ydata(), abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_crowded_points_get_names_that_hide_nothing(seed):
    generator = np.random.default_rng(seed)
    x, y = np.hstack([generator.normal(5, 0.15, (2, 6)), generator.uniform(1, 9, (2, 24))])
    figure, (axes,) = new_stack([1])
    draw_points(axes, x, [Measured(each, 0.1) for each in y], 0, linestyle="none")
    value_axis(axes, "Figure")
    label_points(axes, {f"design-{n}": place for n, place in enumerate(zip(x, y, strict=True))}, 16)
    assert faults(drawn(figure)) == []
    assert len(axes.texts) == 16

    axes.text(x[0], y[0], "careless")
    assert "careless hides a point" in faults(drawn(figure))


def test_a_user_s_text_stays_text_in_a_pdf_with_true_type_fonts():
    name = r"_a $\nonsense{$ b"
    figure, (axes,) = new_stack([1])
    points = draw_points(axes, [1, 2], [Measured(1, 0.1), Measured(2, 0.1)], 0)
    value_axis(axes, name)
    add_caption(figure, name)
    add_legend(figure, {name: points})
    label_points(axes, {name: (1, 1)}, 1)
    pdf = as_pdf(figure)  # It would fail on that formula.
    assert sum("nonsense" in text for text in words(drawn(figure))) == 4
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
