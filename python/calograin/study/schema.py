"""The study file. docs/study-file.md is its reference."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, model_validator

from calograin.study.beam import Beam as Beam
from calograin.study.costs import Prices, Requirement
from calograin.study.design import Design
from calograin.study.events import BeamEvents, Effort, NamedBeam, Test, Train, with_own_keys
from calograin.study.quantities import Constants, Section, Time, as_list

MAX_DESIGNS = 500
MAX_GEOMETRIES = 50
MAX_BEAMS = 32
MAX_TASKS = 32
UNNAMED_BEAM = "beam"
"""The name of the beam of a study that has only [beam], or none."""

StepKind = Literal["all", "library", "simulate", "merge", "search", "train", "compare", "report"]


def _file_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ValueError(
            "This name is also a folder's or a file's. Use up to 64 letters, digits, '.', '_' and '-', and start with "
            "a letter or a digit."
        )
    return name


Name = Annotated[str, AfterValidator(_file_name)]
Names = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]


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
    drivers: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    """Folders of the DD4hep plugins that the geometry needs."""
    collections: list[str] = Field(default_factory=list)
    clusters: str | None = None
    physics_list: Annotated[str, Field(pattern=r"^\w+$")] = "FTFP_BERT"
    time_edges: Annotated[list[Time], Field(max_length=32)] = Field(default_factory=list)
    fields: dict[str, Fields] = Field(default_factory=dict)


class TaskSettings(Effort):
    kind: str
    beams: Names | None = None
    """Unset, it has them all."""
    estimators: Names | None = None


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
    estimators: Annotated[list[str], Field(min_length=1)] | None = None
    """Of the energy tasks."""
    detector: Detector = Detector()
    beam: Beam | None = None
    beams: Annotated[dict[Name, NamedBeam], Field(max_length=MAX_BEAMS)] = Field(default_factory=dict)
    tasks: Annotated[dict[Name, TaskSettings], Field(max_length=MAX_TASKS)] = Field(default_factory=dict)
    train: Train = Train()
    test: Test = Test()
    designs: Annotated[dict[Name, Design], Field(min_length=1, max_length=MAX_DESIGNS)]
    scans: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Each scan's labels, and the designs that they stand for."""
    prices: Prices | None = None
    requirements: list[Requirement] = Field(default_factory=list)
    batch: Batch = Batch()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.beam and self.beams:
            raise ValueError(f"Give [beam] or [beams], not both. Renamed [beams.{UNNAMED_BEAM}], it keeps its events.")
        for beam in self.by_beam.values():
            beam.check()
        if self.simulates and (self.detector.geometry is None or not (self.beam or self.beams)):
            raise ValueError("To simulate events, give detector.geometry and beam.particle.")
        if self.detector.clusters and self.simulates:
            raise ValueError("detector.clusters needs train.files and test.files, since simulating makes no clusters.")
        for table, names in (("designs", self.designs), ("beams", self.beams), ("tasks", self.tasks)):
            if len({name.casefold() for name in names}) < len(names):
                raise ValueError(f"Two {table} have names that differ only in case. Rename one.")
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
        if len(geometries) > 1 and any(beam.train.files or beam.test.files for beam in self.by_beam.values()):
            raise ValueError("Designs with their own constants need their own events. Give 'events', not 'files'.")
        return self

    @cached_property
    def by_beam(self) -> dict[str, BeamEvents]:
        named = {
            name: BeamEvents(
                beam.gun(), with_own_keys(self.train, beam.train), with_own_keys(self.test, beam.test), f"beams.{name}."
            )
            for name, beam in self.beams.items()
        }
        return named or {UNNAMED_BEAM: BeamEvents(self.beam, self.train, self.test, "")}

    @property
    def simulates(self) -> bool:
        return any(beam.simulated for beam in self.by_beam.values())

    def constants_of(self, design: str) -> dict[str, str]:
        return self.detector.constants | self.designs[design].constants

    @property
    def reference(self) -> str:
        return "baseline" if "baseline" in self.designs else next(iter(self.designs))
