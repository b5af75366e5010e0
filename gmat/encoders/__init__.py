"""Latent spaces: principal axes, the neighbour encoding, and trained encoders with their decoders."""
