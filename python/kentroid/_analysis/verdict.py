"""Pickles of format 2 name this module, so it must keep its path."""


class Verdict:
    """Receives the fields that `migrate_choice` converts to those of a `KSelector`."""
