"""The lock: find the models and images that launches name, and pin them to commits and digests."""
