"""Everything behind the nodes. Imports run down: ui, sampling, editing, video, models, method."""
