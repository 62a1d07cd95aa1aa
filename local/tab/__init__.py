"""The host of the thread machine in a tab. It runs on Pyodide, with the standard library alone."""
