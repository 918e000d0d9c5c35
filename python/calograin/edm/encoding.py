"""The fields of a 64-bit cell ID, as DD4hep's BitFieldCoder defines them."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calograin.errors import UserError, choices

USUAL_DEPTH_FIELDS = ("layer", "calolayer", "K", "K-1")
SLICE = "slice"
"""DD4hep's name for sensors that lie behind each other in a layer."""

_FIELD = re.compile(r"\s*([^:\s]+)\s*(?::\s*(\d{1,2})\s*)?:\s*([-+]?\d{1,2})\s*")


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    width: int
    signed: bool

    @property
    def mask(self) -> int:
        """The field's bits, in place."""
        return ((1 << self.width) - 1) << self.offset

    @property
    def lowest(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.width) - 1

    def decode(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.int64]:
        top = cell_ids << np.uint64(64 - self.offset - self.width)
        # Shifting a signed integer back down extends its sign.
        return (
            top.view(np.int64) >> (64 - self.width)
            if self.signed
            else (top >> np.uint64(64 - self.width)).view(np.int64)
        )

    def encode(self, values: ArrayLike) -> NDArray[np.uint64]:
        return (np.asarray(values, np.int64).astype(np.uint64) << np.uint64(self.offset)) & np.uint64(self.mask)


@dataclass(frozen=True)
class Encoding:
    """
    >>> encoding = Encoding.parse("system:8,layer:8,x:32:-16")
    >>> str(encoding)
    'system:0:8,layer:8:8,x:32:-16'
    >>> encoding["x"].decode(encoding.encode(layer=[3], x=[-2]))
    array([-2])
    """

    fields: tuple[Field, ...]

    @classmethod
    def parse(cls, text: str) -> "Encoding":
        fields: list[Field] = []
        used = offset = 0
        for part in text.strip().removesuffix(",").split(","):
            match = _FIELD.fullmatch(part)
            if match is None:
                raise UserError(f"'{part}' in the encoding '{text}' is not NAME:WIDTH or NAME:OFFSET:WIDTH.")
            width = int(match[3])
            field = Field(match[1], int(match[2] or offset), abs(width), width < 0)
            offset = field.offset + field.width
            if width == 0 or offset > 64:
                raise UserError(f"The field '{field.name}' of the encoding '{text}' needs 1 to 64 bits, within 64.")
            if used & field.mask:
                raise UserError(f"The field '{field.name}' of the encoding '{text}' overlaps an earlier one.")
            used |= field.mask
            fields.append(field)
        return cls(tuple(fields))

    def __str__(self) -> str:
        return ",".join(f"{f.name}:{f.offset}:{-f.width if f.signed else f.width}" for f in self.fields)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Field:
        # DD4hep lets a name repeat, as SiD's BeamCal does. It writes volume IDs to the first alone.
        for field in self.fields:
            if field.name == name:
                return field
        raise UserError(f"The cell IDs have no field '{name}'. {choices(name, self.names)}")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(field.name for field in self.fields))

    @property
    def depth_field(self) -> str | None:
        """The field that numbers the layers, if it has one of the usual names."""
        return next((name for name in USUAL_DEPTH_FIELDS if name in self), None)

    def encode(self, **values: ArrayLike) -> NDArray[np.uint64]:
        return np.bitwise_or.reduce(np.broadcast_arrays(*(self[name].encode(v) for name, v in values.items())))

    def with_signed(self, name: str) -> "Encoding":
        return Encoding(tuple(replace(f, signed=True) if f is self[name] else f for f in self.fields))
