"""A linear rule's formulas. Only this package imports SymPy."""
