"""One logistic fit of raw features."""
