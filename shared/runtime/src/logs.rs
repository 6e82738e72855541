//! One line of JSON per event. An event with a `metric` field also counts in CloudWatch.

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
        let mut metric = MetricName(None);
        event.record(&mut metric);
        let Some(name) = metric.0 else { return };
        let line = json!({
            "_aws": {
                "Timestamp": SystemClock.now(),
                "CloudWatchMetrics": [{
                    "Namespace": "stackhook",
                    "Dimensions": [["Installation"]],
                    "Metrics": [{ "Name": name, "Unit": "Count" }],
                }],
            },
            "Installation": self.installation,
            name.as_str(): 1,
        });
        // There is nowhere to report that the log cannot be written.
        let _ = self.output.make_writer().write_all(format!("{line}\n").as_bytes());
    }
}

struct MetricName(Option<String>);

impl Visit for MetricName {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "metric" {
            self.0 = Some(value.to_owned());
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
        });

        let log = std::fs::read_to_string(file.path()).unwrap();
        let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
        let [plain, refusal, metric] = &lines[..] else { panic!("{log}") };
        assert_eq!([&plain["message"], &plain["repo"]], ["two\nlines", "acme/infra"]);
        assert_eq!(refusal["message"], "the token has expired");
        assert_eq!((&metric["ForgeRefused"], &metric["Installation"]), (&json!(1), &json!("prod")));
        assert!(metric["_aws"]["Timestamp"].is_u64());
        let declared = json!([{
            "Namespace": "stackhook",
            "Dimensions": [["Installation"]],
            "Metrics": [{ "Name": "ForgeRefused", "Unit": "Count" }],
        }]);
        assert_eq!(metric["_aws"]["CloudWatchMetrics"], declared);
    }
}
