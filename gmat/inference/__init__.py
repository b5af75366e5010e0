"""What a model answers: scores, reconstructions, explanations, the map and keywords."""
