"""Traces of a job, and the modules that their kernels are in."""
