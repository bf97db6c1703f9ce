"""Documents as streams and as arrays."""
