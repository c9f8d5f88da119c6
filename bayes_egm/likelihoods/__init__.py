"""How rows score θ: a value and a gradient, for samplers and optimisers alike."""
