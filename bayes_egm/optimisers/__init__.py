"""From rows to the θ of greatest likelihood."""
