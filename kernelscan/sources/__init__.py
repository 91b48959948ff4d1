"""Where bytes come from: wheels, files, folders and environments."""
