"""The nodes of `../rust`, in Python."""

import children
import people
import values
import world

__all__ = ["children", "people", "values", "world"]
