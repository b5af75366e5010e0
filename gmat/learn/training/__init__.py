"""Training an encoder and its decoder, around the fitting of the prototypes."""

from gmat.learn.training.course import Course, is_due

__all__ = ["Course", "is_due"]
