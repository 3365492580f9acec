"""The engine that runs R through rpy2 in a worker process, and its installer."""
