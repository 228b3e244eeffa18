"""Experiments over many seeds, returned as DataFrames."""
