"""Exact conditional logistic regression."""
