"""Ways to solve a design at given variances, and the choice among them."""
