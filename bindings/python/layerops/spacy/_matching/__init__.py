"""Token patterns: a `Matcher`'s search, in C."""
