//! Brings the course of the work up to date with what the provider reported, and draws the lesson for the user's habits.

use forge_models::Usage;

use crate::{
    Forecast, Lesson, Reported, Settled, State, Technique,
    habits::{Awaited, Sizes, Wait},
    sizes::Scale,
    surprises::{PATIENCE, fell_short, stand_down},
};

/// What was known of a call before it was sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    /// The wait that it ended.
    pub wait: Option<Wait>,
    pub kept_alive: bool,
    /// What it added to the history, if it is an ordinary next call.
    pub grown: Option<f64>,
    pub expired: bool,
    /// For the first call after a compaction that Forge chose, what finding its way again will cost the agent.
    pub rereading: Option<Usage>,
}

impl State {
    pub(crate) fn follow_course(
        &mut self,
        forecast: &Forecast,
        scale: Scale,
        reported: &Reported<'_>,
        settled: &mut Settled,
    ) {
        let (course, outlook, usage) = (&mut self.course, forecast.outlook, reported.usage);
        course.measure_preamble(forecast.head, scale.prefix(forecast.head), scale.ratio);
        (course.prompt, course.reply) = (usage.prompt().as_f64(), usage.output.as_f64());
        course.awaits = if reported.calls_tool { Awaited::Tool } else { Awaited::User };

        let short = fell_short(forecast, scale, &usage);
        if short || forecast.bills.sent.0[0] == 0.0 {
            course.shared = usage.cache_read.as_f64().min(course.preamble);
        }
        let was_warm = forecast.bills.sent.0[0] > forecast.head && !forecast.edited;
        let written = |grown| if outlook.expired { grown } else { usage.cache_write().as_f64() };
        let (carried, preamble) = (course.prompt - course.shared, course.preamble);
        settled.lesson = Lesson {
            wait: outlook.wait,
            missed: was_warm.then_some(short),
            sizes: outlook.grown.map(|grown| Sizes { grown, written: written(grown), carried, preamble }),
        };
        if outlook.kept_alive && was_warm {
            course.vain_pauses = if short { course.vain_pauses + 1 } else { 0 };
        }
        if course.vain_pauses >= PATIENCE {
            stand_down(self, Technique::KeepAlive, "the cache misses in spite of them", &mut settled.notices);
        }
    }
}
