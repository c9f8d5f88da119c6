"""A user's NumPyro model, bound to a table and turned into pure functions of one vector."""
