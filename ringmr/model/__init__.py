"""What clients and nodes say to each other, and the limits on it. Nothing here does I/O."""
