"""The statistics by topic. Every module here is imported, and registers its groups."""
