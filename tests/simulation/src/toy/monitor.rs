//! The toy's alarms, for `verify`.

use async_trait::async_trait;
use stackhook_driver::ports::engine::{Job, Retry};
use stackhook_driver::ports::monitor::{Alarm, Monitor};

use super::Toy;

#[async_trait]
impl Monitor for Toy {
    async fn alarms(&self, job: &Job<'_>, names: &[String]) -> Result<Vec<Alarm>, Retry> {
        let read = self.0.call("monitor.alarms", Retry, |state| {
            let outputs = state.cloud.live(job.identity).map(|live| live.outputs());
            let alarm = match outputs.unwrap_or_default().values().any(|it| it.contains("sick")) {
                true => Alarm::Firing { since: state.now, reason: "it is sick".to_owned() },
                false => Alarm::Quiet,
            };
            let named = |name: &String| match name.as_str() {
                "missing" => Alarm::Unreadable("There is no such alarm.".to_owned()),
                _ => alarm.clone(),
            };
            Ok(names.iter().map(named).collect())
        });
        read.await
    }

    async fn probe(&self, _: &str) -> Result<(), String> {
        Err("a toy has no address".to_owned())
    }
}
