"""Guards against changes to the library's constants, whose old values compiled code would keep."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_module_specs: dict[str, Any] = {}  # the __spec__ of each frozen module, which a reload replaces
_inline_functions: list[Callable[..., Any]] = []
_reloaded_modules: list[str] = []


class FrozenModule(ModuleType):
    """A module that rejects assignments to its constants and `@inline` functions."""

    def __setattr__(self, name: str, value: Any) -> None:
        current = vars(self).get(name, value)
        is_frozen = not name.startswith("__") and (not callable(current) or current in _inline_functions)
        if is_frozen and current is not value:
            raise AttributeError(
                f"{self.__name__}.{name} cannot be changed at run time, because compiled code would keep "
                f"the old value. Edit it in {self.__file__}, and restart the kernel."
            )
        super().__setattr__(name, value)


def freeze_module(function: Callable[..., Any]) -> None:
    """Freeze the module that defines `function`, if it is part of hw_lib."""
    name = function.__module__
    if name.startswith("hw_lib."):
        module = sys.modules[name]
        module.__class__ = FrozenModule
        _inline_functions.append(function)
        if _module_specs.setdefault(name, module.__spec__) is not module.__spec__:
            _reloaded_modules.append(name)


def raise_if_reloaded() -> None:
    if _reloaded_modules:
        raise RuntimeError(
            f"{_reloaded_modules[0]} was reloaded, but compiled code is not updated: restart the kernel"
        )
