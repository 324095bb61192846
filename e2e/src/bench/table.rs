//! The results as Markdown.

use super::{Figure, Target, figure::Summary, run::Outcome};

const HEAD: &str =
    "| Row | Figure | Ours | Baseline | Ratio | Target | Met | Samples |\n|---|---|---|---|---|---|---|---|";

pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut lines = vec![HEAD.to_owned()];
    for outcome in outcomes {
        lines.extend(outcome.sheet.figures.iter().map(|figure| line(outcome.row, figure)));
    }
    lines.push(String::new());
    for Outcome { row, sheet, failure, .. } in outcomes {
        lines.extend(sheet.notes.iter().map(|note| format!("- `{row}`: {note}")));
        let cause = failure.as_ref().and_then(|failure| failure.lines().next());
        lines.extend(cause.map(|cause| format!("- `{row}` **failed**, so its figures are incomplete: {cause}")));
    }
    lines.join("\n")
}

fn line(row: &str, figure: &Figure) -> String {
    let unit = figure.unit;
    let baseline = figure.baseline.as_ref().map(|base| format!("{}: {}", base.name, spread(&base.samples, unit)));
    let target = figure.target.map(|target| match target {
        Target::AtMost(limit) => format!("at most {limit} {unit}"),
        Target::AtLeast(limit) => format!("at least {limit} {unit}"),
        Target::RatioAtMost(limit) => format!("ratio at most {limit}"),
        Target::RatioAtLeast(limit) => format!("ratio at least {limit}"),
        Target::ExcessAtMost(limit) => format!("at most {limit} {unit} more"),
    });
    let cells = [
        format!("`{row}`"),
        figure.name.clone(),
        spread(&figure.ours, unit),
        baseline.unwrap_or_default(),
        figure.ratio().map(number).unwrap_or_default(),
        target.unwrap_or_default(),
        figure.met().map_or("", |met| if met { "yes" } else { "**no**" }).to_owned(),
        figure.ours.len().to_string(),
    ];
    format!("| {} |", cells.join(" | "))
}

/// The median, with the least and the greatest sample.
fn spread(samples: &[f64], unit: &str) -> String {
    match Summary::of(samples) {
        None => String::new(),
        Some(Summary { median, min, max }) if min < max => {
            format!("{} {unit} ({} to {})", number(median), number(min), number(max))
        }
        Some(Summary { median, .. }) => format!("{} {unit}", number(median)),
    }
}

/// About three digits, which is more than the lab can tell apart.
fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
