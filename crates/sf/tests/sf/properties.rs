//! Seeded checks on text put together from the pieces that matter to the parsers.

use forge_sf::{Outline, TaskPlan, decode};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const PIECES: &str = "---\n¦\n¦\n¦\n  ¦- ¦1. ¦# ¦## ¦```¦```yaml\n¦: ¦:¦[¦]¦{¦}¦, ¦\"¦`¦**¦|¦&a ¦*a¦<!--¦-->¦\t¦ ¦5¦$¦%¦.¦/¦é¦步骤¦：¦\
    Steps¦Files¦a.rs¦ — ";

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES.split('¦').collect::<Vec<_>>()), 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn line_ends_and_a_byte_order_mark_change_no_plan(text in text()) {
        let saved = decode(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes());
        prop_assert_eq!(TaskPlan::parse(&saved), TaskPlan::parse(&text));
    }

    #[test]
    fn a_sections_bounds_are_in_order(text in text()) {
        for section in Outline::parse(&text).sections {
            prop_assert!([section.range.start, section.body_start, section.own_end, section.range.end, text.len()].is_sorted());
        }
    }
}
