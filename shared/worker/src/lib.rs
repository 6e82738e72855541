//! The planner and the applier, which are one program under two roles.

use std::path::PathBuf;

use aws_config::SdkConfig;
use lambda_runtime::Error;
use stackhook_domain::message::Message;
use stackhook_driver::ports::store::Lane;
use stackhook_driver::{Worker, WorkerSettings, probe};
use stackhook_engines::{Access, JobSettings, Settings};
use stackhook_runtime::settings;

/// Serves the queue of plans and drift checks.
pub async fn plan() -> Result<(), Error> {
    serve(Lane::Plans, "plan", |worker, _, _| worker).await
}

/// Serves the queue of applies and deletions.
pub async fn apply() -> Result<(), Error> {
    let watching = |worker: Worker, aws: &SdkConfig, engines| {
        worker.watching(stackhook_engines::monitor(aws, engines))
    };
    serve(Lane::Applies, "apply", watching).await
}

async fn serve(
    lane: Lane,
    job_lane: &'static str,
    equip: impl FnOnce(Worker, &SdkConfig, Settings) -> Worker,
) -> Result<(), Error> {
    let aws = stackhook_runtime::start().await;
    let engines = Settings {
        role: settings::required("STACKHOOK_TARGET_ROLE")?,
        bucket: settings::required("STACKHOOK_BUCKET")?,
        template_hosts: settings::list("STACKHOOK_TEMPLATE_HOSTS"),
        grants: settings::or_default("STACKHOOK_TARGET_ACCOUNTS")?,
    };
    let jobs = JobSettings {
        lane: job_lane,
        project: settings::required("STACKHOOK_JOB_PROJECT")?,
        store_role: settings::required("STACKHOOK_JOB_STORE_ROLE")?,
        program: settings::required::<PathBuf>("LAMBDA_TASK_ROOT")?.join("stackhook-job"),
    };
    let operation_timeout = settings::minutes("STACKHOOK_OPERATION_TIMEOUT_MINUTES")?;
    let platform = stackhook_runtime::platform(&aws, &[Lane::Events, lane])?;
    let access = Access::new(&aws, engines.clone());
    let worker = Worker::new(
        platform.clone(),
        stackhook_engines::all_engines(&aws, engines.clone(), jobs),
        WorkerSettings { operation_timeout },
    );
    let worker = equip(worker.judging(Box::new(stackhook_policy::Rego::default())), &aws, engines);
    stackhook_runtime::serve(async |message, deadline| match message {
        Message::Probe(asked) => {
            let refusal = async |repo: &_, account: &_| access.refusal(repo, account).await;
            probe::answer(&platform, lane, asked, refusal).await
        }
        _ => worker.handle(message, deadline).await,
    })
    .await
}
