"""Workers, and the measuring of speed and accuracy through them."""
