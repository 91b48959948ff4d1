"""Folders and archives behind one interface, and the walker that reads what they hold."""
