"""Mammoth imports this for data sets that the tests do not use."""
