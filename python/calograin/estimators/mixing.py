"""Samples that are made of others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from calograin.estimators.inputs import Inputs, Sample, Targets


@dataclass(frozen=True)
class Retargeted:
    """The same hits, with a function of their targets."""

    sample: Sample
    function: Callable[[Targets], Targets]

    def __iter__(self) -> Iterator[tuple[Inputs, Targets]]:
        return ((inputs, self.function(targets)) for inputs, targets in self.sample)


@dataclass(frozen=True)
class Interleaved:
    """Several samples, with these counts of events. Each chunk has all of them in proportion, in a random order."""

    samples: Sequence[Sample]
    counts: Sequence[int]

    def __iter__(self) -> Iterator[tuple[Inputs, Targets]]:
        streams = [iter(sample) for sample in self.samples]
        if len(streams) == 1:
            yield from streams[0]
            return
        generator = np.random.default_rng(0)
        counts = np.array(self.counts)
        waiting: list[list[tuple[Inputs, Targets]]] = [[] for _ in streams]
        read, given = np.zeros((2, len(streams)), int)
        while (read < counts).any():
            behind = np.argmin(read / counts)
            waiting[behind].append(next(streams[behind]))
            read[behind] += len(waiting[behind][-1][1])

            # All give up the share of their events that the one farthest behind has reached.
            behind = np.argmin(read / counts)
            due = counts * read[behind] // counts[behind]
            parts = [_pop(chunks, count) for chunks, count in zip(waiting, due - given, strict=True) if count]
            given = due
            if parts:
                inputs, targets = _join(parts)
                order = generator.permutation(len(targets))
                yield inputs.take(order), targets[order]


def _join(chunks: Sequence[tuple[Inputs, Targets]]) -> tuple[Inputs, Targets]:
    inputs, targets = zip(*chunks, strict=True)
    return Inputs.join(inputs), np.concatenate(targets)


def _pop(chunks: list[tuple[Inputs, Targets]], count: int) -> tuple[Inputs, Targets]:
    """Remove the first `count` events from the list, and return them."""
    inputs, targets = _join(chunks)
    chunks[:] = [(inputs.between(count, len(targets)), targets[count:])]
    return inputs.between(0, count), targets[:count]
