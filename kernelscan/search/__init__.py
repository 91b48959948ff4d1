"""Looking through releases for one that works: `find` and `--suggest`."""
