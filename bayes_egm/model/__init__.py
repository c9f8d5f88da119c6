"""What a model of a graph is: its nodes, its edges, θ, and rows of data in its terms."""
