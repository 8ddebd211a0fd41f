"""The toy worlds, the models that were trained on them, and how to read their videos."""
