//! The gRPC API's generated types, and connecting to the daemon.
