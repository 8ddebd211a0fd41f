"""How each family is given a control video: as its stock node gives it, a frame at a time."""
