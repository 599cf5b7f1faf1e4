//! The log: one file and its predecessor, each of bounded size.

use std::path::Path;
use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

const MAX_LOG_BYTES: usize = 2 << 20;

pub fn init(path: &Path) {
    let file = FileRotate::new(
        path,
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(MAX_LOG_BYTES),
        Compression::None,
        None,
    );
    // Below `info`, the HTTP libraries log headers, and those hold keys.
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::INFO).with_target(false);
    subscriber.log_internal_errors(false).with_writer(Mutex::new(file)).init();
    // A panic's message can quote a request, so only its place is kept.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
}
