"""Wheels on servers and package indexes. A local scan never imports this package."""
