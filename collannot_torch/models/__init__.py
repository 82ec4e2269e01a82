"""Modules from streams of features to potentials, and the files that they are kept in."""
