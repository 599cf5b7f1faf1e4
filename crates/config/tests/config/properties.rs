//! Seeded checks on text put together from the pieces that matter to the parser.

use forge_config::{Layer, resolve};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{frontmatter, layer};

const PIECES: &str = "---\n¦\n¦\n¦\n  ¦- ¦1. ¦# ¦## ¦```¦```yaml\n¦: ¦:¦[¦]¦{¦}¦, ¦\"¦`¦**¦|¦&a ¦*a¦<!--¦-->¦\t¦ ¦5¦$¦%¦.¦/¦é¦步骤¦：¦\
    budget_ceiling¦budget¦models¦planning¦fallbacks¦model_overrides¦price¦input¦dynamic_routing¦true¦ — ";

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES.split('¦').collect::<Vec<_>>()), 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_project_file_loosens_the_users_budget(text in text()) {
        let user = layer(&frontmatter("budget_ceiling: 7"));
        let project = Layer::parse("P.md", &text).unwrap_or_else(|error| error.readable());
        let (own, merged) = (resolve(&user, &Layer::default()).preferences.budget, resolve(&user, &project).preferences.budget);
        prop_assert!(merged.ceiling.is_some() && merged.ceiling <= own.ceiling);
        prop_assert!(merged.user == own.user && merged.refuses());
    }

    #[test]
    fn a_ceiling_is_applied_or_spoken_of(before in text(), after in text()) {
        if let Ok(layer) = Layer::parse("P.md", &format!("{before}\nbudget_ceiling: 5\n{after}")) {
            let resolved = resolve(&Layer::default(), &layer);
            prop_assert!(resolved.preferences.budget.ceiling.is_some() || !resolved.warnings.is_empty());
        }
    }
}
