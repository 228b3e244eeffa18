"""Numbers and settings as text, for the explorers' summaries and code."""

from hw_lib.checks.settings import ValidatedSettings


def format_numbers(*values: float, spec: str = ".3g") -> str:
    """Return `values` separated by commas, with typographic minus signs."""
    return ", ".join(format(value, spec) for value in values).replace("-", "−")


def format_settings(settings: ValidatedSettings) -> str:
    """Return the constructor call for `settings`, without default values. A class appears by its name."""
    changes = settings.changes().items()
    arguments = [f"{name}={getattr(value, '__name__', repr(value))}" for name, value in changes]
    return f"Settings({', '.join(arguments)})"
