//! The frame that charts are drawn in. A [`Plot`] places everything by percentages, so it fits any width unscaled.

use std::fmt;

use maud::{Markup, Render, html};

const GRID_LINES: f64 = 4.0;

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
pub fn round_step(rough: f64) -> f64 {
    let power = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= rough).unwrap_or(10.0 * power)
}

/// A share of a drawing's width or height, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Share(pub f64);

impl Render for Share {
    fn render_to(&self, buffer: &mut String) {
        let share = if self.0.is_nan() { 0.0 } else { self.0.clamp(0.0, 1.0) };
        let _ = fmt::write(buffer, format_args!("{:.2}%", 100.0 * share));
    }
}

pub struct Plot {
    /// The value between two grid lines, and how many of those the chart is high.
    pub step: f64,
    steps: u32,
}

impl Plot {
    /// A frame for values from zero to the highest.
    pub fn new(values: impl Iterator<Item = f64>) -> Self {
        let highest = values.reduce(f64::max).filter(|highest| *highest > 0.0).unwrap_or(1.0);
        let step = round_step(highest / GRID_LINES);
        Self { step, steps: (highest / step).ceil() as u32 }
    }

    /// From the top, between 0 and 1.
    pub fn y(&self, value: f64) -> f64 {
        1.0 - value.max(0.0) / (self.step * f64::from(self.steps))
    }

    /// Each tick is a share of the width, and its label.
    pub fn draw(
        &self,
        description: &str,
        label: impl Fn(f64) -> String,
        ticks: impl Iterator<Item = (f64, String)>,
        marks: Markup,
    ) -> Markup {
        html! {
            div.plot {
                svg role="img" aria-label=(description) {
                    @for value in (0..=self.steps).map(|line| self.step * f64::from(line)) {
                        @let y = Share(self.y(value));
                        line x1="0" x2="100%" y1=(y) y2=(y) {}
                        text x="-8" y=(y) dy="4" text-anchor="end" { (label(value)) }
                    }
                    g.ticks { @for (x, label) in ticks { text x=(Share(x)) y="100%" dy="18" text-anchor="middle" { (label) } } }
                    (marks)
                }
            }
        }
    }
}

/// A line through points that are shares of the width and the height, with the area below it.
pub fn area(class: &str, points: impl Iterator<Item = (f64, f64)>) -> Markup {
    let mut points: Vec<_> = points.collect();
    if let [(_, y)] = points[..] {
        points = vec![(0.0, y), (1.0, y)];
    }
    let points = points.iter().map(|(x, y)| format!("{x:.4},{y:.4}")).collect::<Vec<_>>().join(" ");
    html! {
        svg class=(class) viewBox="0 0 1 1" preserveAspectRatio="none" width="100%" height="100%" {
            polygon points={ "0,1 " (points) " 1,1" } {}
            polyline points=(points) {}
        }
    }
}
