"""The SQLite driver for Pyodide."""
