"""`launchspec record`: start a launch, drive traffic, and keep what the next start needs."""
