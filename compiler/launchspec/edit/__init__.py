"""Write and change spec files, keeping their comments. The pipeline never imports this."""
