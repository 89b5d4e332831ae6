"""`wrap`: a network from another framework, made into a model folder."""
