"""Cases, and a `ModelSpec` for each kind of model that one can hold."""
