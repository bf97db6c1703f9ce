"""What stands in for the layers of a model."""
