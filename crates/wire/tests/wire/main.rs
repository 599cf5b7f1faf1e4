//! Requests and responses in each dialect.

mod bills;
mod requests;
mod responses;
mod routes;
