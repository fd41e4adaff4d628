"""Pickles of format 2 name this package, so it must keep its path."""
