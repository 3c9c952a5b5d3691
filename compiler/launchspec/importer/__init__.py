"""Turn existing files into specs. The pipeline never imports this."""
