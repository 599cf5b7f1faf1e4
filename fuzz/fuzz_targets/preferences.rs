//! No project's file panics the parser, loosens the user's budget or sets what only the user may.
#![no_main]

use forge_config::{Layer, resolve};
use forge_sf::decode;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let user = Layer::parse("user", "budget_ceiling: 7").unwrap();
    let project = Layer::parse("project", &decode(bytes)).unwrap_or_else(|error| error.readable());
    let (own, merged) = (resolve(&user, &Layer::default()).preferences, resolve(&user, &project).preferences);

    assert!(merged.budget.ceiling.is_some() && merged.budget.ceiling <= own.budget.ceiling);
    assert!(merged.budget.period >= own.budget.period && merged.budget.enforcement >= own.budget.enforcement);
    assert_eq!((merged.gateway, merged.stored_results), (own.gateway, own.stored_results));
    assert_eq!(merged.context.summariser_url, None);
    assert!(merged.overrides.values().all(|model| model.price == Default::default()));
});
