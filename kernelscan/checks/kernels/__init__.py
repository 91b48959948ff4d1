"""The kernel check: does a package's device code run on a GPU, stall on it, or fail?

What a driver does with one module is exact, and is in each vendor's `loading`. Whether the package
would load that module is inferred, and all such inference is in `exemptions` and `roles`.
"""
