//! Masking, scheduling, budgeting and compacting a conversation.
