"""The search that combines the steps into a certificate."""
