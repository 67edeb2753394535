"""The prices of a small shop, in cents."""
