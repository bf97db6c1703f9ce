"""All that touches the insides of spaCy and thinc: their private names, classes and code."""
