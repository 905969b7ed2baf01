"""What all 95% intervals share."""

Z95 = 1.959963984540054  # standard errors on either side
