"""`NMLPredictor` and its strategies."""
