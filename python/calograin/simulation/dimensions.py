"""What kind of quantity one of DD4hep's expressions is. DD4hep itself takes a bare number for centimetres."""

import ast
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

KINDS = {
    "a length": "nm um mm cm m km nanometer micrometer micron millimeter centimeter meter angstrom",
    "an angle": "deg degree rad radian mrad milliradian",
    "an energy": "eV keV MeV GeV TeV",
    "a time": "ps ns us ms s second",
    "a magnetic field": "tesla T gauss kilogauss",
    "a mass": "mg g kg",
}
Dimension = NDArray[np.float64]
"""The power of each of the KINDS. NaN where it cannot be told."""

NUMBER = np.zeros(len(KINDS))
UNKNOWN = np.full(len(KINDS), np.nan)
_UNITS = {unit: row for row, units in zip(np.eye(len(KINDS)), KINDS.values(), strict=True) for unit in units.split()}
_UNITS |= {f"{unit}{power}": power * _UNITS[unit] for unit in ("mm", "cm", "m") for power in (2, 3)}


def _any_known(dimensions: list[Dimension]) -> Dimension:
    """Of terms that must be alike."""
    return next((each for each in dimensions if not np.isnan(each).any()), UNKNOWN)


def dimension(expression: str, constants: Mapping[str, str]) -> Dimension:
    """Through the `constants` that it names, at any depth.

    >>> describe(dimension("width/30", {"width": "1000*mm"}))
    'a length'
    >>> describe(dimension("floor(width/(3*cm))", {"width": "1000*mm"}))
    'a plain number'
    """
    named: dict[str, Dimension] = {}

    def of_text(text: str) -> Dimension:
        try:
            return of(ast.parse(text.replace("^", "**").strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError):
            return UNKNOWN

    def of(node: ast.expr) -> Dimension:
        match node:
            case ast.Constant(value=value):
                return NUMBER if value else UNKNOWN  # Zero needs no unit.
            case ast.Name(id=name) if name in constants:
                if name not in named:
                    named[name] = UNKNOWN  # In case it names itself.
                    named[name] = of_text(constants[name])
                return named[name]
            case ast.Name(id=name):
                return _UNITS.get(name, UNKNOWN)
            case ast.UnaryOp(operand=operand):
                return of(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                return _any_known([of(left), of(right)])
            case ast.BinOp(ast.Constant(), ast.Mult(), right):
                return of(right)
            case ast.BinOp(left, ast.Mult(), right):
                return of(left) + of(right)
            case ast.BinOp(left, ast.Div(), right):
                return of(left) - of(right)
            case ast.BinOp(left, ast.Pow(), ast.Constant(value=int(power) | float(power))):
                return of(left) * power
            case ast.Call(ast.Name(id="sqrt"), [argument]):
                return of(argument) / 2
            case ast.Call(ast.Name(id="abs" | "min" | "max" | "floor" | "ceil"), arguments):
                return _any_known([of(argument) for argument in arguments])
            case ast.Call(ast.Name(id="sin" | "cos" | "tan" | "exp" | "log" | "log10")):
                return NUMBER
            case ast.Call(ast.Name(id="asin" | "acos" | "atan" | "atan2")):
                return _UNITS["rad"]
        return UNKNOWN

    return of_text(expression)


def describe(powers: Dimension) -> str:
    if not powers.any():
        return "a plain number"
    return list(KINDS)[powers.argmax()] if np.abs(powers).sum() == powers.max() == 1 else "a quantity with a unit"


def conflict(first: Dimension, second: Dimension) -> bool:
    """Whether both are known, and differ. An angle as a factor, as in the length of an arc, is a plain number."""
    if np.isnan(first + second).any():
        return False
    besides_angles = _UNITS["rad"] == 0
    if first[besides_angles].any() or second[besides_angles].any():
        return bool((first != second)[besides_angles].any())
    return bool((first != second).any())
