"""Installed environments, read without running anything in them."""
