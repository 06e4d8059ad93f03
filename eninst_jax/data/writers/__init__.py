"""One writer for each result format. Each is a context manager that gives a function to call for each photo."""
