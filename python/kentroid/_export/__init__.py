"""Serialization of a fitted model: model files, pickles and SQL."""
