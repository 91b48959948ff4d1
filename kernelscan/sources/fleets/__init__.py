"""The GPUs and drivers of a cluster, from the listings that its tools print."""
