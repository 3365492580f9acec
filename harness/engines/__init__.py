"""The engines. Each fits a prepared model, and none reads another's results."""
