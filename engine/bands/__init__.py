"""The local and global paths inside self-attention, for any family that describes its tokens."""
