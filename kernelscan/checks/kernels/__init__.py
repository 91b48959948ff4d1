"""Pure functions from an inventory and a device to a verdict."""
