"""R's stored results, for machines without R."""
