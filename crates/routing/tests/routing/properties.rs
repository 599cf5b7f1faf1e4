//! Seeded checks over mixes of settings.

use forge_models::{Catalog, Effort, Tier};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{Case, HAIKU, OPUS, SONNET};

const MODELS: &[&str] = &[
    HAIKU,
    SONNET,
    OPUS,
    "claude-haiku-5-5",
    "claude-fable-5-2",
    "gpt-6-luna",
    "gpt-6.1-terra",
    "gpt-6.2-sol",
    "gpt-6.3-astra",
];
const KEYS: [&str; 6] = [
    "models.execution",
    "models.execution_simple",
    "models.completion",
    "tier_models.light",
    "tier_models.standard",
    "tier_models.heavy",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn models_rise_with_the_tier_and_stay_under_the_ceiling_and_with_its_provider(
        written in prop::array::uniform6(option::of(select(MODELS))),
        session in select(MODELS),
        profile in select(&["budget", "balanced", "quality"][..]),
        cross_provider in any::<bool>(),
    ) {
        let keys: String = KEYS.iter().zip(written).map(|(key, model)| format!("{key}: {}\n", model.unwrap_or(""))).collect();
        let case = Case::on(&format!("{keys}token_profile: {profile}\ncross_provider: {cross_provider}")).session(session);
        let catalog = Catalog::default();
        let (models, ceiling) = (case.models().map(|id| catalog.model(&id)), catalog.model(written[0].unwrap_or(session)));
        prop_assert!(models.iter().chain([&ceiling]).is_sorted_by_key(|model| model.strength), "{:?}", case.models());
        prop_assert!(cross_provider || models.iter().all(|model| model.provider == ceiling.provider));
    }

    #[test]
    fn no_history_takes_a_measured_choice_above_the_ceiling_or_its_figures_out_of_range(
        session in select(MODELS),
        effort in select(&Effort::ALL[..]),
        checked in any::<bool>(),
        outcomes in prop::collection::vec((any::<bool>(), select(&[0.0, 0.01, 1.0, 1e6][..])), 0..6),
    ) {
        let (mut case, catalog) = (Case { checked, ..Case::measured(session, effort) }, Catalog::default());
        for (success, dollars) in outcomes {
            let decision = case.task(Tier::Standard);
            prop_assert!(catalog.model(decision.model.as_ref().unwrap()).strength <= catalog.model(session).strength);
            prop_assert!(decision.effort <= Some(effort));
            prop_assert!((0.0..=1.0).contains(&decision.expected.as_ref().unwrap().chance));
            case.ran("execute-task", &decision, success, dollars);
        }
    }

    #[test]
    fn a_window_holds_exactly_the_last_fifty_outcomes(outcomes in prop::collection::vec((select(&Tier::ALL[..]), any::<bool>()), 1..120)) {
        let mut case = Case::on("");
        outcomes.iter().for_each(|(tier, success)| drop(case.finish(1, *tier, *success, None)));
        let kept = |outcome| outcomes.iter().rev().take(50).filter(|other| **other == outcome).count() as u32;
        for (tier, view) in &case.history.view()[0].tiers {
            prop_assert_eq!((view.successes, view.failures), (kept((*tier, true)), kept((*tier, false))));
        }
    }
}
