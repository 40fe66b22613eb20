"""Findings, tables and figures. Nothing here computes a statistic."""
