"""Settings, presets, time, and the plan of a run as plain data. Needs no ComfyUI."""
