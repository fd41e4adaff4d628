"""Converts the containers that users pass into raw columns and rows for the core."""
