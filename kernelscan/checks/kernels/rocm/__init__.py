"""The back end for AMD GPUs. None was tried: see the basis of each rule in docs/rules.md."""
