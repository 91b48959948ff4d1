"""Parsers: from the bytes of one file to facts about it."""
