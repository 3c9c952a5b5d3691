"""Plans, runs, records and verifies warmup. The pipeline never imports this."""
