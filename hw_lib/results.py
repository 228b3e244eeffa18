"""A compact `repr` for results that contain large arrays."""

from dataclasses import fields
from typing import Any

import numpy as np


class CompactReprMixin:
    """Prints the field names and array shapes of a dataclass that is declared with `repr=False`."""

    def __repr__(self: Any) -> str:
        names = [field.name for field in fields(self) if field.repr]
        descriptions = [_describe_field(name, getattr(self, name)) for name in names]
        return f"<{type(self).__name__} with {', '.join(descriptions)}>"


def _describe_field(name: str, value: object) -> str:
    if isinstance(value, np.ndarray):
        return f".{name} {value.shape}"
    return f".{name}"
