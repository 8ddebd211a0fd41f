"""Saving each of a run's predictions, and replaying them when the same run starts again."""
