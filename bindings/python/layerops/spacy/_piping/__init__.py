"""`nlp.pipe`: a batch on all cores, in threads where that is exact, and otherwise in processes."""
