"""The paper's five parts, on plain numbers and tensors. Needs torch, but not ComfyUI."""
