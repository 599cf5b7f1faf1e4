//! Any bytes as a provider's response: how they are cut into chunks changes nothing that is read from them.
#![no_main]

use forge_wire::Format;
use forge_wire::response::{Reader, UsageChunkFilter};

libfuzzer_sys::fuzz_target!(|response: &[u8]| {
    let size = 1 + response.len() % 13;
    for format in Format::ALL {
        let mut reader = Reader::new(format);
        response.chunks(size).for_each(|chunk| reader.feed(chunk));
        assert_eq!(reader.finish(), Reader::read(format, response));
    }
    let mut filter = UsageChunkFilter::default();
    let mut relayed: Vec<u8> = response.chunks(size).flat_map(|chunk| filter.feed(chunk)).collect();
    relayed.extend(filter.finish());
    let mut original = response.iter();
    assert!(relayed.iter().all(|byte| original.any(|other| other == byte)), "the filter only removes bytes");
});
