"""The searches for a release that works: `find` and `--suggest`."""
