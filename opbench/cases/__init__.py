"""The case model, the readers of configs, and input data."""
