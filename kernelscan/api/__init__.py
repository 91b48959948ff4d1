"""The Python API, and the jobs that it shares with the command line."""
