"""A module for each kind of model that has diagnosis rules. Each registers its `RuleSet`."""
