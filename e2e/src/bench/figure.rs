//! A figure: our samples, those of a baseline, and what they are meant to be.

use serde::Serialize;

/// Judged on medians, in the figure's unit. What must never happen is judged on the worst run.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// Ours divided by the baseline.
    RatioAtMost(f64),
    RatioAtLeast(f64),
    /// Ours minus the baseline.
    ExcessAtMost(f64),
}

#[derive(Clone, Debug)]
pub struct Baseline {
    pub name: String,
    pub samples: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub name: String,
    pub unit: &'static str,
    pub ours: Vec<f64>,
    pub baseline: Option<Baseline>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (&min, &max) = (sorted.first()?, sorted.last()?);
        Some(Self { median: f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]), min, max })
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, unit: &'static str) -> Self {
        Self { name: name.into(), unit, ours: Vec::new(), baseline: None, target: None }
    }

    pub fn aim(&mut self, target: Target) -> &mut Self {
        self.target = Some(target);
        self
    }

    pub fn sample(&mut self, ours: f64) -> &mut Self {
        self.ours.push(ours);
        self
    }

    /// Adds a sample of the baseline.
    pub fn against(&mut self, name: &str, sample: f64) -> &mut Self {
        let first = || Baseline { name: name.to_owned(), samples: Vec::new() };
        self.baseline.get_or_insert_with(first).samples.push(sample);
        self
    }

    fn medians(&self) -> Option<(f64, f64)> {
        Some((Summary::of(&self.ours)?.median, Summary::of(&self.baseline.as_ref()?.samples)?.median))
    }

    pub fn ratio(&self) -> Option<f64> {
        self.medians().map(|(ours, baseline)| ours / baseline).filter(|ratio| ratio.is_finite())
    }

    /// Nothing without a target, or without the samples to judge it by.
    pub fn met(&self) -> Option<bool> {
        match self.target? {
            Target::AtMost(0.0) => Summary::of(&self.ours).map(|ours| ours.max <= 0.0),
            Target::AtMost(limit) => Summary::of(&self.ours).map(|ours| ours.median <= limit),
            Target::AtLeast(limit) => Summary::of(&self.ours).map(|ours| ours.median >= limit),
            Target::RatioAtMost(limit) => self.medians().map(|(ours, baseline)| ours <= limit * baseline),
            Target::RatioAtLeast(limit) => self.medians().map(|(ours, baseline)| ours >= limit * baseline),
            Target::ExcessAtMost(limit) => self.medians().map(|(ours, baseline)| ours - baseline <= limit),
        }
    }
}
