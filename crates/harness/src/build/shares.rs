//! Dividing a budget among competing files.

use forge_models::Tokens;

/// A summary with less room than this says too little, so older ones give way.
const MIN_SUMMARY_TOKENS: u64 = 150;

/// Divides `room` by weight. What a small claim does not need goes to the others, so no large one crowds them out.
pub(super) fn share(mut room: Tokens, claims: Vec<(Tokens, u64)>) -> Vec<Tokens> {
    let mut order: Vec<_> = (0..claims.len()).collect();
    order.sort_by_key(|index| claims[*index].0.0 / claims[*index].1);
    let mut weights: u64 = claims.iter().map(|(_, weight)| weight).sum();
    let mut shares: Vec<_> = claims.iter().map(|(need, _)| *need).collect();
    if shares.iter().copied().sum::<Tokens>() > room {
        for index in order {
            let (need, weight) = claims[index];
            shares[index] = need.min(Tokens(room.0 * weight / weights));
            room -= shares[index];
            weights -= weight;
        }
    }
    shares
}

/// Equal shares for as many of the latest summaries as can each say something.
pub(super) fn share_among_summaries(room: Tokens, costs: &[Tokens]) -> Vec<Tokens> {
    let mut needed = 0;
    let affordable = costs.iter().rev().take_while(|cost| {
        needed += cost.0.min(MIN_SUMMARY_TOKENS);
        needed <= room.0
    });
    let skipped = costs.len().saturating_sub(affordable.count().max(1));
    let shares = share(room, costs[skipped..].iter().map(|cost| (*cost, 1)).collect());
    std::iter::repeat_n(Tokens::ZERO, skipped).chain(shares).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_claims_are_met_and_large_ones_share_the_rest() {
        let claims = [(100_000, 1), (100, 1), (5000, 2)].map(|(need, weight)| (Tokens(need), weight));
        assert_eq!(share(Tokens(1000), claims.into()), [Tokens(300), Tokens(100), Tokens(600)]);
    }
}
