"""The sweep of awkward problems. The tests run a slice of it, and `bench.stress` the whole."""
