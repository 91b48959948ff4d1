"""The check that holds packages against a gate's settings, and its result."""
