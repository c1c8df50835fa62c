"""Migrations of pickled state, one module for each earlier format.

Importing this package registers them. A step writes the literal keys of the next
format, never today's classes, so that later steps can follow it.
"""

from imbsample._migrations import format_1, format_2
