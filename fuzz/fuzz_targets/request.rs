//! Any bytes as a request. Whatever the policy makes of one must read back with the same blocks.

#![no_main]

use std::{sync::LazyLock, time::Duration};

use forge_context::{Analyzer, CallContext, Reported, Settings, decide, settle};
use forge_models::{Catalog, Model};
use forge_wire::{Request, Splice};
use libfuzzer_sys::fuzz_target;

static ANALYZER: LazyLock<Analyzer> = LazyLock::new(Analyzer::default);
static MODELS: LazyLock<[Model; 3]> = LazyLock::new(|| {
    let cacheable = |id| Model { min_cacheable: Default::default(), ..Catalog::default().model(id) };
    ["claude-sonnet-4-6", "claude-opus-5-6", "gpt-6.2-sol"].map(cacheable)
});

fuzz_target!(|body: &[u8]| {
    let Ok(request) = Request::parse(body, None) else { return };
    let conversation = ANALYZER.read(&request);
    let settings = Settings {
        observation_mask_turns: 1,
        tool_result_max_chars: 200,
        trim_fresh_results: true,
        ..Settings::default()
    };
    let mut prior = None;
    for (model, now) in MODELS.iter().flat_map(|model| [(model, 0), (model, 600)]) {
        let mut plan =
            decide(&conversation, prior.as_ref(), &CallContext::new(&settings, model, Duration::from_secs(now)));
        let mut splice = Splice::new(&request);
        plan.apply(&conversation, &mut splice);
        if let Some(sent) = splice.finish().expect("no two edits overlap") {
            let sent = Request::parse(&sent, Some(request.format())).expect("an edited request is still one");
            assert!(sent.blocks().iter().map(|block| block.kind).eq(request.blocks().iter().map(|block| block.kind)));
        }
        settle(&mut plan.state, &plan.forecast, model, &Reported { usage: plan.forecast.usage, ..Reported::default() });
        prior = Some(plan.state);
    }
});
