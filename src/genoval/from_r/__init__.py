"""The Python side of the R package: values both ways, calls, and the inputs that only R users have."""
