"""GPUs, toolkits and drivers. The facts are in data/, so a new GPU is a new row."""
