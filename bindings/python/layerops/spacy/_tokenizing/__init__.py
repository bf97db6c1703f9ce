"""What tokenizes in place of spaCy's own `Tokenizer`."""
