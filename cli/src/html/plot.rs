//! The frame that charts are drawn in: scales, grid lines and labels.

use super::markup::{Html, Text, html};

const LEFT: f64 = 52.0;
const RIGHT: f64 = 22.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
const GRID_LINES: f64 = 4.0;

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
pub fn round_step(rough: f64) -> f64 {
    let power = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= rough).unwrap_or(10.0 * power)
}

pub struct Plot {
    width: f64,
    height: f64,
    /// The value between two grid lines, and how many of those the chart is high.
    pub step: f64,
    steps: u32,
}

impl Plot {
    /// A frame for values from zero to `highest`.
    pub fn new(width: f64, height: f64, highest: f64) -> Self {
        let highest = if highest > 0.0 { highest } else { 1.0 };
        let step = round_step(highest / GRID_LINES);
        Self { width, height, step, steps: (highest / step).ceil() as u32 }
    }

    /// `along` runs from 0 to 1.
    pub fn x(&self, along: f64) -> f64 {
        LEFT + along * (self.width - LEFT - RIGHT)
    }

    pub fn y(&self, value: f64) -> f64 {
        let share = value.max(0.0) / (self.step * f64::from(self.steps));
        self.height - BOTTOM - share * (self.height - TOP - BOTTOM)
    }

    pub fn draw(
        &self,
        (class, description): (&str, &str),
        value_label: impl Fn(f64) -> String,
        ticks: impl Iterator<Item = (f64, String)>,
        marks: Html,
    ) -> Html {
        let (start, end, beside, below) = (self.x(0.0), self.x(1.0), LEFT - 8.0, self.height - 6.0);
        let grid = (0..=self.steps).map(|line| {
            let value = self.step * f64::from(line);
            let (y, label) = (self.y(value), value_label(value));
            html!(
                "<line x1=\"{start}\" x2=\"{end}\" y1=\"{y:.1}\" y2=\"{y:.1}\"/>\
                 <text x=\"{beside}\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{}</text>",
                Text(&label)
            )
        });
        let ticks = ticks.map(|(along, label)| {
            html!("<text x=\"{:.1}\" y=\"{below}\" text-anchor=\"middle\">{}</text>", self.x(along), Text(&label))
        });
        let (frame, description) = (grid.chain(ticks).collect::<Html>(), Text(description));
        let Self { width, height, .. } = self;
        html!(
            "<svg class=\"{class}\" viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{description}\">\
             {frame}{marks}</svg>"
        )
    }
}
