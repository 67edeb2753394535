//! Pass rate against cost. Positions are percentages, so the plot fits any width while its text keeps its size.

use std::fmt::Write;

use super::{
    Standing,
    page::escape,
    tables::{dollars, interval, percent},
};

const COLOURS: usize = 6;
/// Points nearer than this, in percent of the plot, would have their numbers collide.
const CROWDED: f64 = 6.0;

/// A round step of which four cover `most`.
fn step(most: f64) -> f64 {
    let least = if most > 0.0 { most * 1.05 / 4.0 } else { 0.25 };
    let unit = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 2.5, 5.0]
        .into_iter()
        .map(|factor| factor * unit)
        .find(|step| *step >= least)
        .unwrap_or(10.0 * unit)
}

pub(super) fn plot(contestants: &[Standing]) -> String {
    let points: Vec<_> = contestants
        .iter()
        .filter_map(|it| Some((&it.name, it.pass_rate?, it.mean_cost?)))
        .collect();
    let unpriced = contestants
        .iter()
        .filter(|it| it.pass_rate.is_some() && it.mean_cost.is_none());
    let unpriced: Vec<_> = unpriced.map(|it| escape(&it.name)).collect();
    if points.is_empty() && unpriced.is_empty() {
        return String::new();
    }
    let mut html = String::from("<section><h2>Pass rate against cost</h2>");
    let step = step(points.iter().map(|(.., cost)| *cost).fold(0.0, f64::max));
    let (mut svg, mut legend, mut labels) = (
        String::new(),
        String::new(),
        Vec::<(f64, f64, String)>::new(),
    );
    let needed = format!("{step:.6}")
        .trim_end_matches('0')
        .rsplit('.')
        .next()
        .map_or(0, str::len);
    let decimals = needed.max(2);
    for tick in 0..=4_u8 {
        let (at, cost) = (tick * 25, format!("{:.decimals$}", step * f64::from(tick)));
        let _ = write!(
            svg,
            r#"<line class="grid" x1="0" x2="100%" y1="{at}%" y2="{at}%"/><text x="-14" y="{at}%" dy="4" text-anchor="end">{}%</text><text x="{at}%" y="100%" dy="24" text-anchor="middle">${cost}</text>"#,
            100 - at
        );
    }
    for (number, (name, rate, cost)) in (1..).zip(&points) {
        let [y, low, high] = [rate.value, rate.low, rate.high].map(|share| 100.0 - 100.0 * share);
        let (x, colour, name) = (cost / step * 25.0, number % COLOURS, escape(name));
        let figures = format!(
            "{} ({}) at {}",
            percent(rate.value),
            interval(rate),
            dollars(*cost)
        );
        let _ = write!(
            svg,
            r#"<g class="point c{colour}"><title>{name}: {figures}</title><line x1="{x:.2}%" x2="{x:.2}%" y1="{low:.2}%" y2="{high:.2}%"/><circle cx="{x:.2}%" cy="{y:.2}%" r="6"/></g>"#
        );
        let _ = write!(
            legend,
            r#"<li><b class="c{colour}">● {number}</b> {name}</li>"#
        );
        match labels
            .iter_mut()
            .find(|(left, top, _)| (left - x).abs() < CROWDED && (top - y).abs() < CROWDED)
        {
            Some((left, _, text)) => (*left, *text) = (left.max(x), format!("{text}, {number}")),
            None => labels.push((x, y, number.to_string())),
        }
    }
    for (x, y, text) in labels {
        let _ = write!(
            svg,
            r#"<text class="label" x="{x:.2}%" y="{y:.2}%" dx="10" dy="-5">{text}</text>"#
        );
    }
    if !points.is_empty() {
        let _ = write!(
            html,
            r#"<div class="plot"><svg role="img" aria-label="Pass rate against mean cost. The table above has the figures.">{svg}<text x="50%" y="100%" dy="46" text-anchor="middle">Mean cost of an attempt</text></svg></div><ul class="legend">{legend}</ul><p class="note">Higher and further left is better. Lines are 95% intervals.</p>"#
        );
    }
    if !unpriced.is_empty() {
        let _ = write!(
            html,
            r#"<p class="note">Not plotted, because the cost is unknown: {}.</p>"#,
            unpriced.join(", ")
        );
    }
    html + "</section>"
}
