"""Whether Triton and FLA would take a set of kernel choices."""
