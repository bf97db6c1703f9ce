"""The scores of `nlp.evaluate`, through arrays."""
