"""A scoring job's result: stored as Arrow tables, and served as CSV or Parquet.

Import it where it is needed, since PyArrow takes a while to load.
"""
