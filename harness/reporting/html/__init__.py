"""Self-contained HTML pages. The templates escape all user-supplied text."""
