"""A measured figure, as the conclusions hold it."""

from pydantic import BaseModel

from calograin.evaluation.measured import Measured


class Figure(BaseModel):
    """Both are NaN, and null in the file, where it failed."""

    value: float
    error: float

    @classmethod
    def of(cls, measured: Measured) -> "Figure":
        return cls(**measured._asdict())

    @property
    def measured(self) -> Measured:
        return Measured(self.value, self.error)
