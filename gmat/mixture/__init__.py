"""What a model is: Gaussians, attention over them, the tree of ids, calibration, and the file."""
