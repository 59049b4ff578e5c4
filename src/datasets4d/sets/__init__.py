"""The sets of cases: their columns, finding their cases in a source, and their checks."""
