//! Agents' transcripts, and a model of the provider's cache.
