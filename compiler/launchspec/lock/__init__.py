"""Look up models and images, and write the lock. No other package connects to the hub or to a registry."""
