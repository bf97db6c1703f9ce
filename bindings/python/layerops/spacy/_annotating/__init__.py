"""What annotates in place of each kind of component."""
