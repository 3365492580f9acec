"""The rule generators that several kinds of model share. Each kind's `RuleSet` selects them."""
