"""The nodes of `../rust`, in Python."""

import children
import people
import services
import values
import world

__all__ = ["children", "people", "services", "values", "world"]
