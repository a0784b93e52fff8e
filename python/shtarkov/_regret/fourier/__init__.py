"""The method ``fourier``: quadrature over the weights."""
