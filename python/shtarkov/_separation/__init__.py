"""Whether a hyperplane splits the classes, with a certificate either way."""
