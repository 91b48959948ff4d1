"""AMD's formats: offload bundles and code objects."""
