"""The study file. docs/study-file.md is its reference."""

import itertools
import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from calograin.study.design import Design, EstimatorName
from calograin.study.quantities import Angle, Count, Energy, EnergyRange, Length, Section, Time

MAX_DESIGNS = 500
MAX_EVENTS = 100_000_000
MAX_ENERGY_GEV = 100_000

Events = Annotated[Count, Field(le=MAX_EVENTS)]
Spectrum = Literal["flat", "log-flat"]


def _design_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ValueError(
            "A design's name is also a folder's. Use up to 64 letters, digits, '.', '_' and '-', and start with a "
            "letter or a digit."
        )
    return name


class Fields(Section):
    """What estimators take a collection's cell-ID fields to mean, where their names do not say."""

    encoding: str | None = None
    depth: str | None = None
    transverse: tuple[str, str] | None = None


class Detector(Section):
    geometry: str | None = None
    collections: list[str] = Field(default_factory=list)
    clusters: str | None = None
    physics_list: Annotated[str, Field(pattern=r"^\w+$")] = "FTFP_BERT"
    time_edges: Annotated[list[Time], Field(max_length=32)] = Field(default_factory=list)
    fields: dict[str, Fields] = Field(default_factory=dict)


class Beam(Section):
    particle: str
    position: tuple[Length, Length, Length] | None = None
    direction: tuple[float, float, float] = (0, 0, 1)
    position_spread: Annotated[Length, Field(ge=0)] = 0
    angle_spread: Annotated[Angle, Field(ge=0, le=math.pi + 1e-9)] = 0

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if not any(self.direction):
            raise ValueError("The direction must not be zero.")
        return self


class Source(Section):
    events: object
    files: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _events_or_files(self) -> Self:
        if (self.events is None) == (not self.files):
            raise ValueError("Give either 'events' to simulate, or existing 'files'.")
        return self


class Train(Source):
    events: Annotated[Events, Field(ge=100)] | None = None
    energy: EnergyRange | None = None
    spectrum: Spectrum = "log-flat"
    fast: StrictBool | None = None
    """Unset, the library is used where it repays building it."""
    schedule: Annotated[float, Field(gt=0, le=100)] = 1
    """Scales the number of epochs of every network."""


class Test(Source):
    events: Annotated[list[Events], BeforeValidator(lambda n: n if isinstance(n, list) else [n])] | None = None
    """One number for all energies, or one for each."""
    energies: Annotated[list[Energy], Field(min_length=1, max_length=100)]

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


class Study(Section):
    version: Literal[1] = 1
    title: str = "Readout study"
    seed: Annotated[int, Field(strict=True, ge=0)] = 1
    estimators: Annotated[list[EstimatorName], Field(min_length=1)] = Field(["sum-e", "default"])
    detector: Detector = Detector()
    beam: Beam | None = None
    train: Train
    test: Test
    designs: Annotated[
        dict[Annotated[str, AfterValidator(_design_name)], Design], Field(min_length=1, max_length=MAX_DESIGNS)
    ]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.train.events or self.test.events) and (self.detector.geometry is None or self.beam is None):
            raise ValueError("To simulate events, give detector.geometry and beam.particle.")
        if self.detector.clusters and (self.train.events or self.test.events):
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

    def estimators_of(self, design: str) -> list[EstimatorName]:
        return list(dict.fromkeys(self.designs[design].estimators or self.estimators))
