"""Diff-VF against Context Windows on the user's own ComfyUI, model and workflow."""
