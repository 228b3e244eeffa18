"""The controls of an explorer."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets
import traitlets

from hw_lib.checks.settings import format_value

SCALAR_TRAITS = traitlets.Bool, traitlets.Int, traitlets.Float, traitlets.Unicode


class Slider(ipywidgets.HBox):
    """A slider over discrete options, with a text box that shows the value and accepts any other.

    Parameters
    ----------
    label : str
        The text to the left of the slider.
    options : iterable
        Numbers or tuples of numbers, which are sorted. A string or None comes before them.
    value : object
        The initial value. It is added to `options` if it is missing.

    Attributes
    ----------
    value : object
        The selected option or the parsed input. Input that cannot be parsed stays a string.
    disabled : bool
        Whether the slider and the text box ignore input.
    """

    value = traitlets.Any()
    disabled = traitlets.Bool(False)

    def __init__(self, label: str, options: Iterable[Any], value: Any) -> None:
        self._all_options = sorted({*options, value}, key=_get_sort_key)
        self.options = self._all_options
        self.index_slider = ipywidgets.IntSlider(description=label, max=len(self.options) - 1, readout=False)
        tooltip = f"{label}: type a value, and press Enter"
        self.text_box = ipywidgets.Text(continuous_update=False, tooltip=tooltip)
        super().__init__([self.index_slider, self.text_box], value=value)
        self._sync_children()
        self.observe(self._sync_children, ["value", "disabled"])
        self.index_slider.observe(self._handle_index_change, "value")
        self.text_box.observe(self._handle_text_change, "value")

    def set_upper_limit(self, limit: float) -> None:
        """Offer only the options up to `limit`, and clip the value to it."""
        self.options = [option for option in self._all_options if _get_sort_key(option) <= (limit,)]
        if _get_sort_key(self.value) > (limit,):
            self.value = limit
        self.index_slider.max = len(self.options) - 1

    def get_adjacent_option(self, offset: int) -> Any:
        """Return the option `offset` steps from the value, or the value if there is no such option."""
        index = self._get_index() + offset
        return self.options[index] if 0 <= index < len(self.options) else self.value

    def _get_index(self) -> int:
        """Return the index of the first option that is not below the value, or else the last index."""
        smaller_count = sum(_get_sort_key(option) < _get_sort_key(self.value) for option in self.options)
        return min(smaller_count, len(self.options) - 1)

    def _format_value(self) -> str:
        return format_value(self.value).strip("()")

    def _sync_children(self, _: object = None) -> None:
        self.index_slider.value = self._get_index()
        self.text_box.value = self._format_value()
        self.index_slider.disabled = self.text_box.disabled = self.disabled

    def _handle_index_change(self, _: object) -> None:
        if self.index_slider.value != self._get_index():
            self.value = self.options[self.index_slider.value]

    def _handle_text_change(self, _: object) -> None:
        if self.text_box.value != self._format_value():
            self.value = _parse_value(self.text_box.value, self.options)
            self._sync_children()


def create_dropdown(label: str, options: Mapping[str, Any], value: Any) -> ipywidgets.Dropdown:
    """Return a dropdown of `options`. A `value` outside them, such as a custom update rule, is added."""
    entries = dict(options)
    if value not in options.values():
        entries[format_value(value)] = value
    return ipywidgets.Dropdown(description=label, options=list(entries.items()), value=value)


def create_checkbox(label: str, value: bool) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(description=label, value=value, indent=False)


def disable_when(control: Any, predicate: Callable[..., bool], *sources: Any) -> None:
    """Keep `control` disabled while `predicate` is true of the values of the `sources` controls."""

    def update_control(_: object = None) -> None:
        control.disabled = predicate(*(source.value for source in sources))
        (control.add_class if control.disabled else control.remove_class)("hw-disabled")

    update_control()
    for source in sources:
        source.observe(update_control, "value")


def get_input_states(widgets: Iterable[Any]) -> list[dict[str, Any]]:
    """Return the model id, the trait that the browser edits, and its value, for each input in `widgets`."""
    states = []
    for widget in widgets:
        states += get_input_states(getattr(widget, "children", ()))
        for key in "index", "value":
            if key in widget.keys and isinstance(widget.traits()[key], SCALAR_TRAITS):
                states.append({"id": widget.model_id, "key": key, "value": getattr(widget, key)})
    return states


def _get_sort_key(value: Any) -> tuple[float, ...]:
    if isinstance(value, tuple):
        return value
    return (value,) if isinstance(value, int | float) else ()


def _parse_value(text: str, options: list[Any]) -> Any:
    """Return an option by its name, a number or a tuple. Other `text` is returned for `draw` to reject."""
    text = text.strip(" ()[]").replace("−", "-")
    try:
        if isinstance(options[-1], tuple):
            return tuple(_parse_number(part) for part in text.split(","))
        if _is_ambiguous_number(text, options):
            return text
        return _parse_number(text.replace(",", "."))
    except ValueError:
        options_by_name = {format_value(option).lower(): option for option in options}
        return options_by_name.get(text.lower(), text)


def _parse_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _is_ambiguous_number(text: str, options: list[Any]) -> bool:
    """Return whether the separator may be decimal or for thousands: 1,000, or 1.000 among integer options."""
    has_floats = any(isinstance(option, float) for option in options)
    separator = "," if has_floats else "[.,]"
    return bool(re.fullmatch(rf"[1-9]\d?\d?{separator}\d\d\d", text))
