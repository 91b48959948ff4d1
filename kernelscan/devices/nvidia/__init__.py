"""NVIDIA's GPUs: their tables, their names, their drivers, and those of this machine."""
