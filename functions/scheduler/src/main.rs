//! Asks for drift scans and catch-ups, and wakes overdue records.

use lambda_runtime::{Error, LambdaEvent, service_fn};
use stackhook_driver::ports::store::Lane;
use stackhook_driver::scheduler::{self, Task};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let aws = stackhook_runtime::start().await;
    let platform = &stackhook_runtime::platform(&aws, &[Lane::Events, Lane::Plans, Lane::Applies])?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Task>| async move {
        scheduler::run(platform, event.payload).await.map_err(|error| error.to_string())
    }))
    .await
}
