"""Homework 13: apprenticeship learning on MountainCar."""

from hw_lib.studies.apprentices import steps, tuning
from hw_lib.studies.apprentices.ablations import evaluate_candidates, solve_failed_rewards
from hw_lib.studies.apprentices.variants import Comparison

__all__ = ["Comparison", "evaluate_candidates", "solve_failed_rewards", "steps", "tuning"]
