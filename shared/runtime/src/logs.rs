//! One line of JSON per event. An event with a `metric` field also counts in CloudWatch: as
//! one, or as its field `seconds`.

use std::fmt::Debug;
use std::io::Write as _;

use serde_json::json;
use stackhook_driver::ports::clock::Clock as _;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt as _};
use tracing_subscriber::util::SubscriberInitExt as _;

use crate::SystemClock;

/// Logs to standard output from now on. Metrics are filed under `installation`.
pub(crate) fn start(installation: Option<String>) {
    subscriber(installation, std::io::stdout).init();
}

fn subscriber<W>(installation: Option<String>, output: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Clone + Send + Sync + 'static,
{
    // Below warnings, libraries tell of requests and credentials.
    let levels = Targets::new()
        .with_default(Level::WARN)
        .with_targets([("stackhook", Level::INFO), ("lambda_runtime", Level::INFO)]);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true);
    tracing_subscriber::registry()
        .with(levels)
        .with(lines.with_current_span(false).with_writer(output.clone()))
        .with(installation.map(|installation| Metrics { installation, output }))
}

/// Writes CloudWatch's embedded metric format.
struct Metrics<W> {
    installation: String,
    output: W,
}

impl<S: Subscriber, W: for<'a> MakeWriter<'a> + 'static> Layer<S> for Metrics<W> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut metric = Metric::default();
        event.record(&mut metric);
        let Some(name) = metric.name else { return };
        let (value, unit) = metric.seconds.map_or((json!(1), "Count"), |s| (json!(s), "Seconds"));
        let line = json!({
            "_aws": {
                "Timestamp": SystemClock.now(),
                "CloudWatchMetrics": [{
                    "Namespace": "stackhook",
                    "Dimensions": [["Installation"]],
                    "Metrics": [{ "Name": name, "Unit": unit }],
                }],
            },
            "Installation": self.installation,
            name.as_str(): value,
        });
        // There is nowhere to report that the log cannot be written.
        let _ = self.output.make_writer().write_all(format!("{line}\n").as_bytes());
    }
}

#[derive(Default)]
struct Metric {
    name: Option<String>,
    seconds: Option<f64>,
}

impl Visit for Metric {
    fn record_f64(&mut self, field: &Field, value: f64) {
        if field.name() == "seconds" {
            self.seconds = Some(value);
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "metric" {
            self.name = Some(value.to_owned());
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::Value;

    use super::*;

    #[test]
    fn a_metric_field_adds_a_line_in_the_embedded_format() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let output = Arc::new(file.reopen().unwrap());
        tracing::subscriber::with_default(subscriber(Some("prod".into()), output), || {
            tracing::info!(target: "aws_config", "chatter");
            tracing::info!(repo = "acme/infra", "two\nlines");
            tracing::error!(metric = "ForgeRefused", "the token has expired");
            tracing::info!(metric = Some("ApplySeconds"), seconds = 1.5, "done");
        });

        let log = std::fs::read_to_string(file.path()).unwrap();
        let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
        let [plain, refusal, metric, _, time] = &lines[..] else { panic!("{log}") };
        assert_eq!([&plain["message"], &plain["repo"]], ["two\nlines", "acme/infra"]);
        assert_eq!(refusal["message"], "the token has expired");
        assert_eq!((&metric["ForgeRefused"], &metric["Installation"]), (&json!(1), &json!("prod")));
        assert_eq!(time["ApplySeconds"], 1.5);
        assert_eq!(time["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Unit"], "Seconds");
        assert!(metric["_aws"]["Timestamp"].is_u64());
        let declared = json!([{
            "Namespace": "stackhook",
            "Dimensions": [["Installation"]],
            "Metrics": [{ "Name": "ForgeRefused", "Unit": "Count" }],
        }]);
        assert_eq!(metric["_aws"]["CloudWatchMetrics"], declared);
    }
}
