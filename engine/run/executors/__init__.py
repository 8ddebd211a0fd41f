"""Where a step's calls run: on one device, or on a pool of devices and workers."""
