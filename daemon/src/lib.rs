//! forged: the store, the watcher, the gRPC services and the gateway.
