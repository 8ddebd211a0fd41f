"""The model families. A file for each group holds all that is particular to it."""
