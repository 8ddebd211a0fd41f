"""Hooks into ComfyUI's sampler, and all that happens during a run."""
