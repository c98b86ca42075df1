"""Phenotypes set against predictions that never saw them."""
