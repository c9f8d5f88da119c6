"""log z, moments, draws and conditionals of (model, θ, rows), by summing or by simulation."""
