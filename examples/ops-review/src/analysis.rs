//! What stands out in a series. The median and its deviation are used because a spike moves neither.

use std::collections::BTreeMap;

use plane::{Context, Result};

/// An outlier is this many median deviations from the median, which is 3.5 standard ones of a normal curve.
const FAR: f64 = 5.2;

/// As Prometheus gives it.
#[plane::data]
pub struct Series {
    metric: BTreeMap<String, String>,
    /// Seconds since 1970, and the value as text.
    values: Vec<(f64, String)>,
}

#[plane::data]
pub struct Finding {
    pub series: String,
    pub samples: usize,
    pub median: f64,
    pub peak: f64,
    pub latest: f64,
    pub outliers: usize,
}

impl Finding {
    /// None if it has no finite sample.
    pub fn of(series: &Series) -> Result<Option<Self>> {
        let name = series.name();
        let parse =
            |(_, text): &(f64, String)| text.parse::<f64>().context(format_args!("{name} has the value {text:?}"));
        let mut values = series.values.iter().map(parse).collect::<Result<Vec<_>>>()?;
        values.retain(|value| value.is_finite());
        let Some(&latest) = values.last() else { return Ok(None) };
        let median = median(values.clone());
        let deviations = Vec::from_iter(values.iter().map(|value| (value - median).abs()));
        let usual = self::median(deviations.clone());
        let outliers = deviations.iter().filter(|&&deviation| deviation > FAR * usual).count();
        let peak = values.iter().copied().fold(latest, f64::max);
        Ok(Some(Self { series: name, samples: values.len(), median, peak, latest, outliers }))
    }
}

impl Series {
    fn name(&self) -> String {
        let labels =
            self.metric.iter().filter(|(key, _)| *key != "__name__").map(|(key, value)| format!("{key}={value}"));
        format!("{}{{{}}}", self.metric.get("__name__").map_or("", String::as_str), Vec::from_iter(labels).join(","))
    }
}

/// The lower of the two in the middle, so that it is one of the samples.
fn median(mut values: Vec<f64>) -> f64 {
    let middle = (values.len() - 1) / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
