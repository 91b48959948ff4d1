"""Frozen facts about a package. No GPU or driver appears here."""
