"""The shipped model files. Copy one to start your own."""
