"""Homework 09, Exercise 1: finite differences on the cart-pole."""

from hw_lib.studies.exercise1 import curves
from hw_lib.studies.exercise1.oscillation import measure_oscillation
from hw_lib.studies.exercise1.variants import Comparison, whole_runs

__all__ = ["Comparison", "curves", "measure_oscillation", "whole_runs"]
