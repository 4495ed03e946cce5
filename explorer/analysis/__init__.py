"""Analyses that combine the query engine's counts with statistics into tables and reports."""
