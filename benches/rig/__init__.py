"""What the benchmarks share: a private daemon, a mock provider, made-up conversations and a client."""
