"""What the electronics do to a merged cell's energy."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from calograin.edm.events import Hits, offsets_from, owners, sum_lists
from calograin.errors import UserError
from calograin.readout.channels import Channels
from calograin.readout.randomness import Keys, mix, normal, salted, uniform

MAX_NOISE_HITS = 100_000
KEV_PER_GEV = 1e6


@dataclass(frozen=True)
class Digitisation:
    """Energies are in GeV and times in ns. The effects apply in the order of these fields."""

    time_window: float | None = None
    """Only deposits before this time count, from the start of the event."""
    gain_spread: float = 0
    """The relative width of the cells' gains, each of which is the same in all events."""
    noise: float = 0
    """The width of Gaussian noise in every cell, so that cells with no signal may also pass the threshold."""
    saturation: float | None = None
    adc_bits: int | None = None
    """The ADC's 2**adc_bits - 1 steps reach up to the saturation, and it rounds to the nearest."""
    threshold: float | None = None
    """Only cells above it are read."""
    dead_fraction: float = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.adc_bits and not self.saturation:
            raise UserError("adc_bits needs a saturation, which is the ADC's range. Give one.")
        if self.noise and not self.threshold:
            raise UserError("With noise and no threshold, every cell would be a hit in every event. Give a threshold.")
        if self.saturation is not None and self.saturation <= (self.threshold or 0):
            raise UserError("The saturation is not above the threshold, so nothing would be read. Raise it.")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**data)

    def signed_json(self) -> dict[str, Any]:
        """What a signature hashes of one stage, where cells were summed again after digitising."""
        return self.to_json()

    def signature_terms(self) -> list[float]:
        """What a design's signature hashes. The last term holds the place of the seed, which is no part of a design."""
        effects = self.time_window, self.gain_spread, self.noise, self.saturation, self.adc_bits, self.threshold
        return [float(term or 0) for term in (*effects, self.dead_fraction, 0)]

    def describe(self) -> list[str]:
        """Each effect in words, as it is applied."""
        effects = {
            "time window {:.4g} ns": self.time_window,
            "gain spread {:.4g}": self.gain_spread,
            "noise {:.4g} keV": self.noise * KEV_PER_GEV,
            "saturation {:.4g} keV": (self.saturation or 0) * KEV_PER_GEV,
            "adc bits {}": self.adc_bits,
            "threshold {:.4g} keV": (self.threshold or 0) * KEV_PER_GEV,
            "dead fraction {:.4g}": self.dead_fraction,
        }
        return [words.format(value) for words, value in effects.items() if value]

    def pattern(self, collection: str) -> tuple[int, str] | None:
        """The seed and the name that draw a collection's gains and dead cells. None if it has neither."""
        return (self.seed, collection) if self.gain_spread or self.dead_fraction else None

    def with_pattern_of(self, collection: str) -> Self:
        """The same effects, with the gains and dead cells of `collection` whatever the hits are called."""
        return self

    @property
    def does_nothing(self) -> bool:
        return self.only_threshold and self.threshold is None

    @property
    def only_threshold(self) -> bool:
        return not any((self.time_window, self.gain_spread, self.noise, self.saturation, self.dead_fraction))

    @property
    def adc_step(self) -> float:
        return self.saturation / (2**self.adc_bits - 1) if self.adc_bits and self.saturation else 0

    def noise_probability(self) -> float:
        """The chance that a cell with no signal is read."""
        if not self.noise or self.threshold is None:
            return 0
        step = self.adc_step
        level = (np.floor(self.threshold / step) + 0.5) * step if step else self.threshold
        return float(ndtr(-level / self.noise))


def within_window(hits: Hits, window: float, name: str) -> Hits:
    """The fine hits, with only the energy that arrives before `window`."""
    energy, arrived = energy_before(hits, window, name)
    return replace(hits, energy=energy).where(arrived)


def energy_before(hits: Hits, window: float, name: str) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Each hit's energy that arrives before `window`, and whether the hit counts at all."""
    parts = hits.contributions
    if parts is not None and (len(parts.time) or not len(hits.energy)):
        if ((np.diff(parts.offsets) == 0) & (hits.energy != 0)).any():
            raise UserError(
                f"A time window needs times, and some hits of {name} have energy but no contributions. Leave the "
                "window out."
            )
        energy = sum_lists(parts.offsets, parts.energy * (parts.time < window)).astype(np.float32)
        return energy, energy != 0
    if hits.time is not None and (hits.time.any() or not len(hits.energy)):
        return hits.energy, hits.time < window
    raise UserError(
        f"A time window needs times, and the hits of {name} have none. Simulate with time edges (detector.time_edges "
        "in a study, or --time-edge), or use a file that has contributions."
    )


class Digitiser:
    """Applies all effects but the time window to one collection's merged hits."""

    def __init__(self, settings: Digitisation, name: str, channels: Channels | None) -> None:
        self._settings, self._channels = settings, channels
        self._labels = (settings.seed, name)
        self.noise_hits = 0.0
        """The mean number of noise-only hits in an event."""
        if settings.noise:
            if channels is None:
                raise UserError(
                    f"Noise needs the list of channels, and the geometry of {name} is unknown. Name its compact file."
                )
            self.noise_hits = channels.count * settings.noise_probability()
            if self.noise_hits > MAX_NOISE_HITS:
                raise UserError(
                    f"Noise alone would give {self.noise_hits:.3g} hits an event in {name}, and the limit is "
                    f"{MAX_NOISE_HITS}. Raise the threshold."
                )

    def __call__(self, hits: Hits, event_keys: Keys | None) -> Hits:
        """`event_keys` tell events apart, and are needed for noise."""
        settings = self._settings
        if settings.gain_spread:
            gain = np.maximum(1 + settings.gain_spread * normal(salted(hits.cell_id, "gain", *self._labels)), 0)
            hits = replace(hits, energy=(hits.energy * gain).astype(np.float32))
        if settings.noise:
            assert event_keys is not None
            hits = self._add_noise(hits, salted(event_keys, "noise", *self._labels))
        if settings.saturation:
            energy = np.minimum(hits.energy, np.float32(settings.saturation))
            step = np.float32(settings.adc_step)
            hits = replace(hits, energy=np.rint(energy / step) * step if step else energy)
        if settings.threshold is not None or settings.adc_bits:
            hits = hits.where(hits.energy > np.float32(settings.threshold or 0))
        if settings.dead_fraction:
            hits = hits.where(uniform(salted(hits.cell_id, "dead", *self._labels)) >= settings.dead_fraction)
        return hits

    def _add_noise(self, hits: Hits, event_keys: Keys) -> Hits:
        assert self._channels is not None
        event = owners(hits.offsets)
        signal_keys = mix(mix(hits.cell_id) + event_keys[event])
        energy = hits.energy + self._settings.noise * normal(signal_keys)

        # Drawing only the cells that pass keeps the cost independent of the number of channels.
        probability = self._settings.noise_probability()
        generators = (np.random.default_rng(key) for key in event_keys.tolist())
        count = self._channels.count
        firing = [g.choice(count, g.binomial(count, probability), replace=False, shuffle=False) for g in generators]
        noise_event = owners(offsets_from(np.array([len(channels) for channels in firing], np.int64)))
        noise_id = self._channels.cell_ids(np.concatenate([np.zeros(0, np.int64), *firing]))
        noise_keys = mix(mix(noise_id) + event_keys[noise_event])
        quiet = ~np.isin(noise_keys, signal_keys)
        noise_energy = -self._settings.noise * ndtri(probability * uniform(noise_keys[quiet]))

        event = np.concatenate([event, noise_event[quiet]])
        order = np.argsort(event, kind="stable")
        both = Hits(
            hits.offsets,
            np.concatenate([hits.cell_id, noise_id[quiet]]),
            np.concatenate([energy, noise_energy]).astype(np.float32),
            time=None if hits.time is None else np.pad(hits.time, (0, len(noise_energy))),
        )
        return both.take(order, offsets_from(np.bincount(event, minlength=hits.events)))
