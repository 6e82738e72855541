//! What dispatch, the workers and the scheduler share: settings, logs, the clock and the queue loop.

mod batch;
mod channels;
mod clock;
mod logs;
mod parameter;
pub mod settings;

use std::sync::Arc;

use aws_config::BehaviorVersion;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use stackhook_driver::Platform;
use stackhook_driver::ports::store::Lane;
use stackhook_store::aws::{DynamoTable, S3Objects, SqsQueue};

pub use aws_config::SdkConfig;
pub use batch::serve;
pub use channels::channels;
pub use clock::SystemClock;
pub use parameter::Parameter;
use settings::SettingError;

/// Starts the log, and gives the function's own AWS settings.
pub async fn start() -> SdkConfig {
    logs::start(settings::optional("STACKHOOK_STACK"));
    aws_config::defaults(BehaviorVersion::latest())
        .credentials_provider(EnvironmentVariableCredentialsProvider::new())
        .load()
        .await
}

/// The installation's store, for a function that sends to `lanes`.
pub fn platform(aws: &SdkConfig, lanes: &[Lane]) -> Result<Platform, SettingError> {
    let url = |&lane| {
        let name = match lane {
            Lane::Events => "STACKHOOK_EVENTS_QUEUE",
            Lane::Plans => "STACKHOOK_PLANS_QUEUE",
            Lane::Applies => "STACKHOOK_APPLIES_QUEUE",
        };
        Ok((lane, settings::required(name)?))
    };
    let urls = lanes.iter().map(url).collect::<Result<Vec<_>, _>>()?;
    Ok(Platform {
        table: Arc::new(DynamoTable::new(aws, settings::required::<String>("STACKHOOK_TABLE")?)),
        objects: Arc::new(S3Objects::new(aws, settings::required::<String>("STACKHOOK_BUCKET")?)),
        queue: Arc::new(SqsQueue::new(aws, urls)),
        clock: Arc::new(SystemClock),
    })
}

#[cfg(test)]
mod tests {
    use stackhook_driver::scheduler::Task;

    #[test]
    fn each_schedules_event_is_a_task() {
        let tasks = ["sweep", "catch-up", "drift"].map(|name| {
            let path = format!("{}/../../events/scheduler/{name}.json", env!("CARGO_MANIFEST_DIR"));
            serde_json::from_slice::<Task>(&std::fs::read(path).unwrap()).unwrap()
        });
        assert_eq!(tasks, [Task::Sweep, Task::CatchUp, Task::Drift]);
    }
}
