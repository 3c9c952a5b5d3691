"""What commands do, as functions that take plain arguments and print nothing."""
