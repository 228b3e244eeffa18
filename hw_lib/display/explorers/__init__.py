"""The built-in explorers: widgets that rerun an experiment whenever a control changes."""

from hw_lib.display.explorers.cartpole import finite_differences
from hw_lib.display.explorers.mountain_car import apprenticeship, projection
from hw_lib.display.explorers.short_corridor import corridor

__all__ = ["apprenticeship", "corridor", "finite_differences", "projection"]
