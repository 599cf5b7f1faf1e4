//! What the ratings of turns ask for. A [`Vote`] names its turn's step and not its model, so that one agent's
//! sessions can move another's.

use forge_sf::Tag;
use serde::{Deserialize, Serialize};

use crate::{Inputs, Rating, SessionId, WINDOW_LIMIT};

/// The sessions that must agree to move the others.
const AGREEING: usize = 2;

/// Whose turn a rating is of, and where that turn stood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub session: SessionId,
    /// A sub-agent's kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    pub step: i8,
}

/// The latest `over` and `under` ratings of such work, oldest first.
pub(crate) fn votes<'a>(inputs: &Inputs<'a>, tags: &[Tag]) -> Vec<(&'a Vote, Rating)> {
    let of_kind = inputs.history.feedback.iter().filter(|one| one.unit_type == inputs.unit.kind.as_str());
    let votes = of_kind.filter_map(|one| Some((one.turn.as_ref().filter(|vote| vote.tags == tags)?, one.rating)));
    let mut votes: Vec<_> = votes.rev().take(WINDOW_LIMIT).filter(|(_, rating)| *rating != Rating::Ok).collect();
    votes.reverse();
    votes
}

/// The step that a rating asks for. From where turns start, `under` goes straight to the user's own choice.
pub(crate) fn wish(vote: &Vote, rating: Rating) -> i8 {
    match rating {
        Rating::Over => vote.step.saturating_sub(1),
        _ if vote.step < 0 => vote.step + 1,
        _ => i8::MAX,
    }
}

/// The step that sessions last agreed on. They move as far as both asked, and a vote the other way breaks a pair.
pub(crate) fn agreed(votes: &[(&Vote, Rating)]) -> i8 {
    let (mut step, mut direction, mut wishes) = (0, Rating::Ok, Vec::<(&SessionId, i8)>::new());
    for &(vote, rating) in votes {
        if std::mem::replace(&mut direction, rating) != rating {
            wishes.clear();
        }
        let (wish, is_down) = (wish(vote, rating), rating == Rating::Over);
        if (is_down && wish < step) || (!is_down && wish > step) {
            wishes.retain(|(session, _)| !session.is_same(&vote.session));
            wishes.push((&vote.session, wish));
        }
        if wishes.len() >= AGREEING {
            let asked = wishes.iter().map(|(_, wish)| *wish);
            step = if is_down { asked.max() } else { asked.min() }.unwrap_or(step);
            wishes.retain(|(_, wish)| *wish != step);
        }
    }
    step
}
