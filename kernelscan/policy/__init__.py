"""Policies: what a package must satisfy, and whether it does."""
