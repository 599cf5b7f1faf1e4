//! No text panics the reading of a plan, and CRLF changes none of its measures.
#![no_main]

use forge_sf::{TaskPlan, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = decode(bytes);
    let saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(TaskPlan::parse(&decode(saved_on_windows.as_bytes())), TaskPlan::parse(&text));
});
