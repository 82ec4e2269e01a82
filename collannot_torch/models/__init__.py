"""Streams of features to potentials, and the files that models are kept in."""
