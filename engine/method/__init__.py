"""The method: settings, plans, noise and fusion. Needs torch, but not ComfyUI."""
