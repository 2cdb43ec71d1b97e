"""Renderings of the one comparison model."""
