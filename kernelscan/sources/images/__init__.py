"""Container images as installations, with no engine and nothing unpacked."""
