"""`segment`, and its HTML and text reports."""
