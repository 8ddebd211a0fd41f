"""The method: index plans, noise, fusion and schedules. Needs torch, but not ComfyUI."""
