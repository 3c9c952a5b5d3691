"""`launchspec lock`: asks the hub and the registries, and writes the lock. Nothing else connects to them."""
