"""What every layer shares: errors, array types, compiled kernels, rounding and stopping."""
