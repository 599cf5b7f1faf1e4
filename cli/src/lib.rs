//! forgectl: arguments in, gRPC call, text out.
