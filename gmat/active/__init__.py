"""Chooses the samples worth labelling. `asking.query` is the way in."""
