"""What a model says, as plain data: formulas, expressions and rules, named terms and missing codes."""
