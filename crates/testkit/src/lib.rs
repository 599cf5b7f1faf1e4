//! A private daemon and project for end-to-end tests and benchmarks.
