//! No text in any artifact panics a prompt, an anchor or a partition, or takes a prompt over its budget.
#![no_main]

use forge_config::{InlineLevel, Preferences, Selection};
use forge_harness::anchor::AnchorPhase;
use forge_harness::partition::{DEFAULT_STARTUP_TOKENS, Work};
use forge_harness::{Builder, Cache, Query, Register, Settings, anchor, compact, compress, select, truncate};
use forge_sf::{SfDir, Unit, UnitId, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = decode(bytes);
    let room = text.len() / 2;
    compress(&text);
    compact(Register::Decisions, &text);
    compact(Register::Requirements, &text);
    assert!(truncate(&text, room).text.len() <= room);
    assert!(select(&text, &Query::default().with(&text, 1.0), room).unwrap_or_default().len() <= room);

    let id = |id: &str| id.parse::<UnitId>().unwrap();
    let (slice, task) = (id("M001/S02"), id("M001/S02/T01"));
    let paths = [
        id("M001").artifact("ROADMAP"),
        id("M001/S01").artifact("SUMMARY"),
        slice.artifact("PLAN"),
        slice.artifact("RESEARCH"),
        task.artifact("PLAN"),
        task.artifact("SUMMARY"),
        "milestones/M001/anchors/research-slice.json".to_owned(),
        Register::Decisions.file().to_owned(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let sf = SfDir::new(folder.path());
    paths.iter().for_each(|path| sf.write(path, &text).unwrap());
    for phase in AnchorPhase::ALL {
        anchor::from_artifact(&sf, phase, &slice).unwrap();
    }

    let mut settings = Settings::new(Preferences::default().prompts);
    settings.window.0 = 2000;
    settings.prompts.inline_level =
        if bytes.len().is_multiple_of(2) { InlineLevel::Standard } else { InlineLevel::Full };
    settings.prompts.selection = if bytes.len().is_multiple_of(3) { Selection::Smart } else { Selection::Full };
    let builder = Builder { sf: &sf, cache: &Cache::default(), settings };
    for (kind, id) in [("plan-slice", &slice), ("execute-task", &task)] {
        if let Ok(prompt) = builder.build(&Unit::parse(kind, Some(id.as_str())).unwrap()) {
            assert!(prompt.tokens <= prompt.budget);
        }
    }
    let work = Work::of_slice(&sf, &slice).unwrap();
    builder.partition(&work, DEFAULT_STARTUP_TOKENS).unwrap();
    builder.merge(&work, Vec::new()).unwrap();
});
