"""What trains in place of each kind of component: gold data, oracles, losses and Adam."""
