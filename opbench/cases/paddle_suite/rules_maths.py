"""The Paddle suite's parameters for elementwise ops, reductions and linear algebra."""
