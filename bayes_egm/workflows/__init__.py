"""The verbs, each of which takes a table through every layer to a result."""
