//! Describing models and billing calls.

mod bill;
mod catalog;
