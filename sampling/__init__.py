"""Everything that knows ComfyUI: settings, sampler hooks, model families and their conds."""
