"""`NMLPredictor` and its forecasters."""
