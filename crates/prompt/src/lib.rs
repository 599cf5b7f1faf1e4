//! Assembling, compressing and partitioning dispatch prompts.
