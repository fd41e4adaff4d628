"""Compares kentroid with its peers. Run ``python -m benches.comparison --help``."""
