"""Will it load? Simulations of the loaders of Linux and Windows."""
