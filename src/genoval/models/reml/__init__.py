"""Estimating the variances."""
