"""Records, the run folder, statistics, comparison and advice."""
