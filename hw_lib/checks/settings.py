"""Frozen settings that validate each field against its annotation and its allowed values."""

from annotationlib import ForwardRef
from dataclasses import Field, dataclass, field, fields
from functools import cache
from inspect import cleandoc
from types import GenericAlias, NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np

from hw_lib.checks import validate_choice, validate_integer, validate_number


def setting[T](default: T, *allowed: Any, doc: str = "") -> T:
    """Declare a field of a settings class.

    Parameters
    ----------
    default
        The default value.
    *allowed
        The limits `low, high` of a number or of each entry of a tuple, or the choices of a string.
        Omit them for a bool.
    doc : str
        The field's description in the docstring of its class.

    Returns
    -------
    dataclasses.Field
    """
    return field(default=default, doc=doc, metadata={"allowed": allowed or (False, True)})


def format_allowed_values(declaration: Field) -> str:
    """Format the range or the choices of a setting."""
    allowed = declaration.metadata["allowed"]
    if isinstance(declaration.default, bool | str):
        return ", ".join(map(repr, allowed))
    return "{:,.10g} to {:,.10g}".format(*allowed)


def format_value(value: Any) -> str:
    """Format a setting's value as a user would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(format_value, value))})"
    return f"{value:g}" if isinstance(value, float) else str(getattr(value, "__name__", value))


class _ReadOnlyDefaults(type):
    """Rejects assignment to a field's default, which the generated `__init__` would ignore."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if name in vars(cls).get("__dataclass_fields__", ()):
            raise AttributeError(f"cannot change the default of {name}: use {cls.__name__}({name}={value!r})")
        super().__setattr__(name, value)


@dataclass(frozen=True, kw_only=True)
class ValidatedSettings(metaclass=_ReadOnlyDefaults):
    """Base class of settings. Each `setting` is validated and converted to plain Python values."""

    def __init_subclass__(cls) -> None:
        """Append the inherited and the new settings to the docstring of `cls`."""
        declarations: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            declarations |= vars(base).get("__dataclass_fields__", {})
        declarations |= {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        lines = [cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
        for name, declaration in declarations.items():
            if "allowed" in declaration.metadata:
                lines.append(
                    f"{name} : {format_allowed_values(declaration)}; default {declaration.default!r}"
                )
                lines.append(f"    {declaration.doc}")
        cls.__doc__ = "\n".join(lines)

    def __post_init__(self) -> None:
        for declaration in fields(self):
            if allowed := declaration.metadata.get("allowed"):
                name, annotation = declaration.name, _resolve_annotation(type(self), declaration)
                vars(self)[name] = _validate_setting(name, getattr(self, name), annotation, allowed)

    def changes(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, as a dict from name to value."""
        values = {declaration.name: getattr(self, declaration.name) for declaration in fields(self)}
        return {name: value for name, value in values.items() if value != getattr(type(self), name)}


@cache
def _resolve_annotation(cls: type, declaration: Field) -> Any:
    """Return the type of a setting. A variable-length tuple gets the length of its default."""
    annotation: Any = declaration.type
    if isinstance(annotation, str):  # from `from __future__ import annotations`
        owner = next(base for base in cls.__mro__ if declaration.name in base.__annotations__)
        annotation = ForwardRef(annotation, owner=owner).evaluate()
    annotation = getattr(annotation, "__value__", annotation)  # an alias from a `type` statement
    entry_types = get_args(annotation)
    if entry_types[1:] == (...,) and isinstance(declaration.default, tuple):
        return GenericAlias(tuple, entry_types[:1] * len(declaration.default))
    return annotation


def _validate_setting(name: str, value: Any, annotation: Any, allowed: tuple) -> Any:
    if isinstance(annotation, UnionType):  # `… | None`, or `… | type` for a user's class
        members = get_args(annotation)
        if (NoneType in members and value is None) or (type in members and callable(value)):
            return value
        annotation = next(member for member in members if member not in (NoneType, type))
    if get_origin(annotation) is tuple:
        entry_types, (low, high) = get_args(annotation), allowed
        length = len(entry_types)
        if np.array(value, object).shape != (length,):
            raise ValueError(f"{name} must be {length} numbers from {low:g} to {high:g}, not {value!r}")
        entry_name = f"each entry of {name}"
        return tuple(_validate_setting(entry_name, entry, entry_types[0], allowed) for entry in value)
    if annotation in (bool, str):
        return validate_choice(name, value, allowed)
    if annotation is int:
        return validate_integer(name, value, *allowed)
    return validate_number(name, value, *allowed)
