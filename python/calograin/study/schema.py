"""The study file. docs/study-file.md is its reference."""

import itertools
import re
from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from calograin.study.beam import Beam as Beam
from calograin.study.costs import Prices, Requirement
from calograin.study.design import Design, EstimatorName
from calograin.study.quantities import Constants, Count, Energy, EnergyRange, Section, Time

MAX_DESIGNS = 500
MAX_GEOMETRIES = 50
MAX_TEST_ENERGIES = 100
MAX_EVENTS = 100_000_000
MAX_ENERGY_GEV = 100_000

Events = Annotated[Count, Field(le=MAX_EVENTS)]
Spectrum = Literal["flat", "log-flat"]
Schedule = Annotated[float, Field(strict=True, gt=0, le=100)]
Repeats = Annotated[int, Field(strict=True, ge=0, le=20, multiple_of=2)]
StepKind = Literal["all", "library", "simulate", "merge", "search", "train", "compare", "report"]
STRONGEST_FIRST = ("default", "dgcnn", "mlp", "compensation-cnn", "software-compensation", "sum-e")


def _design_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ValueError(
            "A design's name is also a folder's. Use up to 64 letters, digits, '.', '_' and '-', and start with a "
            "letter or a digit."
        )
    return name


Name = Annotated[str, AfterValidator(_design_name)]


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


class Fields(Section):
    """What estimators take a collection's cell-ID fields to mean, where their names do not say."""

    encoding: str | None = None
    depth: str | None = None
    transverse: tuple[str, str] | None = None


class Detector(Section):
    geometry: str | None = None
    constants: Constants = Field(default_factory=dict)
    steering: str | None = None
    """The experiment's own steering file, to which ours is added."""
    drivers: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    """Folders of the DD4hep plugins that the geometry needs."""
    collections: list[str] = Field(default_factory=list)
    clusters: str | None = None
    physics_list: Annotated[str, Field(pattern=r"^\w+$")] = "FTFP_BERT"
    time_edges: Annotated[list[Time], Field(max_length=32)] = Field(default_factory=list)
    fields: dict[str, Fields] = Field(default_factory=dict)


class Source(Section):
    events: object
    files: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _events_or_files(self) -> Self:
        if (self.events is None) == (not self.files):
            raise ValueError("Give either 'events' to simulate, or existing 'files'.")
        return self


class Effort(Section):
    """Settings of [train], for one estimator."""

    events: Annotated[Events, Field(ge=100)] | None = None
    schedule: Schedule | None = None
    repeats: Repeats | None = None


class Train(Source):
    events: Annotated[Events, Field(ge=100)] | None = None
    energy: EnergyRange | None = None
    spectrum: Spectrum = "log-flat"
    fast: StrictBool | None = None
    """Unset, the library is used where it repays building it."""
    schedule: Schedule = 1
    """Scales the number of epochs of every network."""
    repeats: Repeats = 2
    """Further trainings of the estimator that ranks the designs, each on half of the events."""
    each: dict[EstimatorName, Effort] = Field(default_factory=dict)


class Test(Source):
    events: Annotated[list[Events], BeforeValidator(_as_list)] | None = None
    """One number for all energies, or one for each."""
    energies: Annotated[list[Energy], Field(min_length=1, max_length=MAX_TEST_ENERGIES)]

    @model_validator(mode="after")
    def _one_count_per_energy(self) -> Self:
        if self.events is not None and len(self.events) not in (1, len(self.energies)):
            raise ValueError("Give one number of events, or a list with one for each energy.")
        if len(set(self.energies)) < len(self.energies):
            raise ValueError("An energy is listed twice. Remove one.")
        return self

    def counts(self) -> dict[float, int]:
        """The events to simulate at each energy."""
        return dict(zip(self.energies, itertools.cycle(self.events or []), strict=False))


class Batch(Section):
    retries: Annotated[int, Field(strict=True, ge=0, le=10)] = 2
    resources: dict[StepKind, dict[Annotated[str, Field(pattern=r"^[a-z]\w*$")], StrictInt | str]] = Field(
        default_factory=dict
    )
    """Snakemake's resources, for all steps or for one kind."""
    options: list[str] = Field(default_factory=list)
    """Further flags for Snakemake."""


class Study(Section):
    version: Literal[1] = 1
    title: str = "Readout study"
    seed: Annotated[int, Field(strict=True, ge=0)] = 1
    estimators: Annotated[list[EstimatorName], Field(min_length=1)] = Field(["sum-e", "default"])
    detector: Detector = Detector()
    beam: Beam | None = None
    train: Train
    test: Test
    designs: Annotated[dict[Name, Design], Field(min_length=1, max_length=MAX_DESIGNS)]
    scans: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Each scan's labels, and the designs that they stand for."""
    prices: Prices | None = None
    requirements: list[Requirement] = Field(default_factory=list)
    batch: Batch = Batch()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.simulates and (self.detector.geometry is None or self.beam is None):
            raise ValueError("To simulate events, give detector.geometry and beam.particle.")
        if self.detector.clusters and self.simulates:
            raise ValueError("detector.clusters needs train.files and test.files, since simulating makes no clusters.")
        if len({name.casefold() for name in self.designs}) < len(self.designs):
            raise ValueError("Two designs have names that differ only in case. Rename one.")
        if self.train.energy and not (
            self.train.energy[0] <= min(self.test.energies)
            and max(self.test.energies) <= self.train.energy[1]
            and self.train.energy[0] < self.train.energy[1]
        ):
            raise ValueError("train.energy must be a range that covers test.energies. Widen it, or leave it out.")
        return self

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        geometries = {tuple(sorted(self.constants_of(name).items())) for name in self.designs}
        if len(geometries) > MAX_GEOMETRIES:
            raise ValueError(
                f"The designs have {len(geometries)} sets of constants, and the limit is {MAX_GEOMETRIES}."
            )
        if (any(geometries) or self.detector.steering or self.detector.drivers) and not self.detector.geometry:
            raise ValueError("constants, steering and drivers need detector.geometry. Give it, or leave them out.")
        if len(geometries) > 1 and (self.train.files or self.test.files):
            raise ValueError("Designs with their own constants need their own events. Give 'events', not 'files'.")
        if any(each.energy not in self.test.energies for each in self.requirements):
            raise ValueError("A requirement's energy must be one of test.energies. Add it there.")
        if (self.prices or self.requirements) and not self.repeats_of(self.reference, self.ranking_estimator):
            raise ValueError("prices and requirements choose designs on the repeats. Set train.repeats to 2 or more.")
        return self

    @property
    def simulates(self) -> bool:
        return bool(self.train.events or self.test.events)

    def constants_of(self, design: str) -> dict[str, str]:
        return self.detector.constants | self.designs[design].constants

    @property
    def reference(self) -> str:
        return "baseline" if "baseline" in self.designs else next(iter(self.designs))

    @cached_property
    def ranking_estimator(self) -> EstimatorName:
        """The strongest of the study's own estimators that can compare designs, so that no added design changes it.

        Failing that, the one of the reference design's that most designs have.
        """
        counts = Counter(name for design in self.designs for name in self._stated_estimators(design))
        order = [*STRONGEST_FIRST, *counts]
        if shared := [name for name in self.estimators if counts[name] >= min(2, len(self.designs))]:
            return min(shared, key=order.index)
        return min(self._stated_estimators(self.reference), key=lambda name: (-counts[name], order.index(name)))

    def repeats_of(self, design: str, estimator: EstimatorName) -> int:
        """An estimator that does not rank the designs is repeated only on request, and only on the reference."""
        stated = self.train.each.get(estimator, Effort()).repeats
        if estimator == self.ranking_estimator:
            return self.train.repeats if stated is None else stated
        return (stated or 0) if design == self.reference else 0

    def _stated_estimators(self, design: str) -> list[EstimatorName]:
        return list(dict.fromkeys(self.designs[design].estimators or self.estimators))

    def estimators_of(self, design: str) -> list[EstimatorName]:
        """The reference always has the ranking estimator, since all ratios are to it."""
        needed = [self.ranking_estimator] if design == self.reference else []
        return list(dict.fromkeys([*self._stated_estimators(design), *needed]))
