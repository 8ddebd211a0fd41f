"""Workers on a Ray cluster. Ray is imported only once a run needs it."""
