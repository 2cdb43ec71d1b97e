"""Readers of profiler output into one model, and collectors that drive profilers."""
