"""The LR method: predictions without some records, set against those with them."""
