"""R's formula language: parsing, term expansion, and the model frame and model matrix."""
