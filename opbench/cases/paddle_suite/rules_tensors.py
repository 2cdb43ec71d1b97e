"""The Paddle suite's parameters for ops that make, index and rearrange tensors."""
