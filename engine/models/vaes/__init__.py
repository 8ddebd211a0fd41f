"""Running each family's VAE on a few latents at a time."""
