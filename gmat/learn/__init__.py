"""How a model changes. `pipeline` has the steps in order."""
