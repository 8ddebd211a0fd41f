"""Streaming between video files and latents."""
