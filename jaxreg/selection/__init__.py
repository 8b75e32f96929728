"""Paths, folds, metrics and criteria: arrays in, arrays out."""
