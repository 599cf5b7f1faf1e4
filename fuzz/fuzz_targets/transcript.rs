//! No bytes panic a replay, and the parts of what it finds add up to the cost.
#![no_main]

use std::ops::ControlFlow;

use forge_replay::{Player, RECORDING_MODEL, Tally};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Short inputs reach the masking only if results are soon old and soon long.
    let settings =
        forge_context::Settings { observation_mask_turns: 1, tool_result_max_chars: 1, ..Default::default() };
    let (catalog, mut tally) = (forge_models::Catalog::default(), Tally::new(jiff::tz::TimeZone::UTC, None));
    Player::new(&settings, &catalog, RECORDING_MODEL, Default::default()).play(bytes, |call| {
        tally.add(0, &call);
        ControlFlow::Continue(())
    });
    let summary = tally.finish();
    assert_eq!(summary.breakdown.total(), summary.totals.cost().unwrap_or_default());
});
