"""What the electronics do to a merged cell's energy."""

import math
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
SAME_THRESHOLD = 0.05
"""Whether the ADC comes first is no part of a design if it moves the threshold by less than this fraction."""


@dataclass(frozen=True)
class Digitisation:
    """Energies are in GeV and times in ns. docs/digitisation.md gives the order of the effects."""

    time_window: float | None = None
    """Only deposits before this time count, from the start of the event."""
    gain_spread: float = 0
    """The relative width of the cells' gains, each of which is the same in all events."""
    noise: float = 0
    """The width of Gaussian noise in every cell, so that cells with no signal may also pass the threshold."""
    saturation: float | None = None
    adc_bits: int | None = None
    """The ADC's 2**adc_bits - 1 steps reach up to the saturation. A cell reads the nearest above the threshold."""
    threshold: float | None = None
    """Only cells above it are read. It acts on the signal before the ADC, as a discriminator does."""
    dead_fraction: float = 0
    seed: int = 0
    adc_first: bool = False
    """The threshold acts on the ADC's reading instead, which moves it to halfway between two steps."""
    pattern_of: str | None = None
    """The collection whose name, with the seed, draws the random numbers. By default it is the one that is read."""

    def __post_init__(self) -> None:
        if self.adc_bits and not self.saturation:
            raise UserError("adc_bits needs a saturation, which is the ADC's range. Give one.")
        if self.noise and not self.threshold:
            raise UserError("With noise and no threshold, every cell would be a hit in every event. Give a threshold.")
        if self.saturation is not None and self.saturation <= (self.threshold or 0):
            raise UserError("The saturation is not above the threshold, so nothing would be read. Raise it.")

    def to_json(self) -> dict[str, Any]:
        """The keys "threshold_first" and "pattern_of" appear only where they matter."""
        record = asdict(self)
        del record["adc_first"], record["pattern_of"]
        if self._threshold_before_adc:
            record["threshold_first"] = True
        if self.pattern_of:
            record["pattern_of"] = self.pattern_of
        return record

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """In a record that does not say "threshold_first", the ADC comes first."""
        fields = dict(data)
        threshold_first = fields.pop("threshold_first", False)
        has_both = bool(fields.get("adc_bits")) and fields.get("threshold") is not None
        return cls(**fields, adc_first=has_both and not threshold_first)

    def signed_json(self) -> dict[str, Any]:
        """What a signature hashes of one stage, where cells were summed again after digitising."""
        return replace(self, adc_first=not self._order_matters, pattern_of=None).to_json()

    def signature_terms(self) -> list[float]:
        """What a design's signature hashes. The 0 holds the place of the seed, which is no part of a design."""
        effects = self.time_window, self.gain_spread, self.noise, self.saturation, self.adc_bits, self.threshold
        terms = [float(term or 0) for term in (*effects, self.dead_fraction, 0)]
        return [*terms, 1.0] if self._order_matters else terms

    @property
    def _threshold_before_adc(self) -> bool:
        return bool(self.adc_bits) and self.threshold is not None and not self.adc_first

    @property
    def _order_matters(self) -> bool:
        """Whether this is another design than the one with the ADC first."""
        shift = replace(self, adc_first=True).least_signal - self.least_signal
        return abs(shift) > SAME_THRESHOLD * self.least_signal

    @property
    def least_signal(self) -> float:
        """The signal above which a cell is read."""
        threshold, step = self.threshold or 0, self.adc_step
        if not step or self._threshold_before_adc:
            return threshold
        return (math.floor(threshold / step) + 0.5) * step

    def describe(self) -> list[str]:
        """Each effect in words, as it is applied."""
        effects = {
            "time window {:.4g} ns": self.time_window,
            "gain spread {:.4g}": self.gain_spread,
            "noise {:.4g} keV": self.noise * KEV_PER_GEV,
            "saturation {:.4g} keV": (self.saturation or 0) * KEV_PER_GEV,
            "adc bits {}": self.adc_bits,
            "threshold {:.4g} keV": self.least_signal * KEV_PER_GEV,
            "dead fraction {:.4g}": self.dead_fraction,
        }
        return [words.format(value) for words, value in effects.items() if value]

    def pattern(self, collection: str) -> tuple[int, str] | None:
        """The seed and the name that draw a collection's gains and dead cells. None if it has neither."""
        return (self.seed, self.pattern_of or collection) if self.gain_spread or self.dead_fraction else None

    def with_pattern_of(self, collection: str) -> Self:
        """The same effects, with the gains and dead cells of `collection` whatever the hits are called."""
        return (
            replace(self, pattern_of=self.pattern_of or collection) if self.pattern(collection) or self.noise else self
        )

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
        return float(ndtr(-self.least_signal / self.noise))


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
        self._labels = (settings.seed, settings.pattern_of or name)
        self.noise_hits = 0.0
        """The mean number of noise-only hits in an event."""
        if settings.noise:
            if channels is None:
                raise UserError(
                    f"Noise needs the list of channels, which is unknown for {name}. Name its compact file. If you "
                    "have, its segmentation or its sensors are not among those that docs/geometry.md lists."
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
        if settings.threshold is not None and not (settings.adc_first and settings.adc_bits):
            hits = hits.where(hits.energy > np.float32(settings.threshold))
        if settings.saturation:
            hits = replace(hits, energy=np.minimum(hits.energy, np.float32(settings.saturation)))
        if settings.adc_bits:
            hits = self._convert(hits)
        if settings.dead_fraction:
            hits = hits.where(uniform(salted(hits.cell_id, "dead", *self._labels)) >= settings.dead_fraction)
        return hits

    def _convert(self, hits: Hits) -> Hits:
        """The ADC. Every reading is above the threshold, so applying that again, as a model does, removes nothing."""
        settings = self._settings
        step, threshold = np.float32(settings.adc_step), np.float32(settings.threshold or 0)
        reading = np.rint(hits.energy / step) * step
        if settings.adc_first or settings.threshold is None:
            return replace(hits, energy=reading).where(reading > threshold)
        # Rounding may put the threshold on either side of a step, so try those around it.
        nearby = (np.floor(threshold / step) + np.arange(3, dtype=np.float32)) * step
        return replace(hits, energy=np.maximum(reading, nearby[nearby > threshold][0]))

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
