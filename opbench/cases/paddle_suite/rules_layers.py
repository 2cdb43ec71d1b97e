"""The Paddle suite's parameters for convolutions, pooling, normalisation and other layers."""
