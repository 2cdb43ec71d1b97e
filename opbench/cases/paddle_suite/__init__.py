"""Reading the configs and op lists of the PaddlePaddle/benchmark op suite."""
