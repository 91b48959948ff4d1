"""From what the user typed to packages and installations."""
