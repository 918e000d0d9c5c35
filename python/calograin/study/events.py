"""The tables of a study file that say which events to train and to test on."""

import itertools
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from calograin.study.beam import Beam
from calograin.study.quantities import Count, Energy, EnergyRange, Section, as_list

MAX_TEST_ENERGIES = 100
MAX_EVENTS = 100_000_000
MAX_ENERGY_GEV = 100_000

Events = Annotated[Count, Field(le=MAX_EVENTS)]
TrainingEvents = Annotated[Events, Field(ge=100)]
Spectrum = Literal["flat", "log-flat"]
Schedule = Annotated[float, Field(strict=True, gt=0, le=100)]
Repeats = Annotated[int, Field(strict=True, ge=0, le=20, multiple_of=2)]
EITHER_SOURCE = "Give either 'events' to simulate, or existing 'files'."


class Source(Section):
    events: object = None
    files: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.events is not None and self.files:
            raise ValueError(EITHER_SOURCE)
        return self


class Effort(Section):
    """Settings of [train], for one task or one estimator."""

    events: TrainingEvents | None = None
    schedule: Schedule | None = None
    repeats: Repeats | None = None


class TrainSource(Source):
    events: TrainingEvents | None = None
    energy: EnergyRange | None = None
    spectrum: Spectrum = "log-flat"
    fast: StrictBool | None = None
    """Unset, the library is used where it repays building it."""


class Train(TrainSource):
    schedule: Schedule = 1
    """Scales the number of epochs of every network."""
    repeats: Repeats = 2
    """Further trainings of the estimator that ranks the designs, each on half of the events."""
    each: dict[str, Effort] = Field(default_factory=dict)


class Test(Source):
    events: Annotated[list[Events], BeforeValidator(as_list)] | None = None
    """One number for all energies, or one for each."""
    energies: Annotated[list[Energy], Field(max_length=MAX_TEST_ENERGIES)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _no_energy_twice(self) -> Self:
        if len(set(self.energies)) < len(self.energies):
            raise ValueError("An energy is listed twice. Remove one.")
        return self

    def counts(self) -> dict[float, int]:
        """The events to simulate at each energy."""
        return dict(zip(self.energies, itertools.cycle(self.events or []), strict=False))


class NamedBeam(Beam):
    """Its own keys of `train` and `test` replace the study's."""

    train: TrainSource = TrainSource()
    test: Test = Test()

    def gun(self) -> Beam:
        stated = self.model_fields_set & Beam.model_fields.keys()
        return Beam.model_construct(stated, **{key: getattr(self, key) for key in Beam.model_fields})


AnySource = TypeVar("AnySource", bound=Source)


def with_own_keys(common: AnySource, own: Source) -> AnySource:
    """Stating either of `events` and `files` replaces both."""
    stated = own.model_fields_set
    replaced = stated | ({"events", "files"} if stated & {"events", "files"} else set())
    return common.model_copy(update={key: getattr(own, key) for key in replaced})


class BeamEvents(NamedTuple):
    """All that a study says of one beam."""

    gun: Beam | None
    """A study of existing files needs none."""
    train: TrainSource
    test: Test
    table: str
    """Where its keys stand in the file, for messages: "beams.NAME." or nothing."""

    @property
    def simulated(self) -> bool:
        return bool(self.train.events or self.test.events)

    def gun_key(self, key: str) -> str:
        return f"{self.table or 'beam.'}{key}"

    def check(self) -> None:
        for role, source in (("train", self.train), ("test", self.test)):
            if source.events is None and not source.files:
                raise ValueError(f"{self.table}{role}: {EITHER_SOURCE}")
        energies = self.test.energies
        if not energies:
            raise ValueError(f"{self.table}test.energies: This is missing. Add it.")
        if self.test.events is not None and len(self.test.events) not in (1, len(energies)):
            raise ValueError(f"{self.table}test: Give one number of events, or a list with one for each energy.")
        if self.train.energy:
            low, high = self.train.energy
            if not (low <= min(energies) and max(energies) <= high and low < high):
                raise ValueError(
                    f"{self.table}train.energy must be a range that covers test.energies. Widen it, or leave it out."
                )
