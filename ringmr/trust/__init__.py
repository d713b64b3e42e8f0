"""What is derived from the token: certificates for TLS, and passes for a browser."""
