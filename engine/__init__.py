"""Everything behind the nodes. Imports run down: ui, sampling, editing, models, method."""
