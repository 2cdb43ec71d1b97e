"""Compare the speed and accuracy of operators across deep-learning frameworks."""

__version__ = "1.0.0"
