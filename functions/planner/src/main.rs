//! Steps plans and drift checks, through a role that cannot change a target.

use std::path::PathBuf;

use lambda_runtime::Error;
use stackhook_domain::message::Message;
use stackhook_driver::ports::store::Lane;
use stackhook_driver::{Worker, WorkerSettings, probe};
use stackhook_runtime::settings;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let aws = stackhook_runtime::start().await;
    let engines = stackhook_engines::Settings {
        role: settings::required("STACKHOOK_TARGET_ROLE")?,
        bucket: settings::required("STACKHOOK_BUCKET")?,
        template_hosts: settings::list("STACKHOOK_TEMPLATE_HOSTS"),
        grants: settings::or_default("STACKHOOK_TARGET_ACCOUNTS")?,
    };
    let jobs = stackhook_engines::JobSettings {
        lane: "plan",
        project: settings::required("STACKHOOK_JOB_PROJECT")?,
        store_role: settings::required("STACKHOOK_JOB_STORE_ROLE")?,
        program: settings::required::<PathBuf>("LAMBDA_TASK_ROOT")?.join("stackhook-job"),
    };
    let operation_timeout = settings::minutes("STACKHOOK_OPERATION_TIMEOUT_MINUTES")?;
    let platform = stackhook_runtime::platform(&aws, &[Lane::Events, Lane::Plans])?;
    let access = stackhook_engines::Access::new(&aws, engines.clone());
    let worker = Worker::new(
        platform.clone(),
        stackhook_engines::all_engines(&aws, engines, jobs),
        WorkerSettings { operation_timeout },
    )
    .judging(Box::new(stackhook_policy::Rego::default()));
    stackhook_runtime::serve(async |message, deadline| match message {
        Message::Probe(asked) => {
            let refusal = async |repo: &_, account: &_| access.refusal(repo, account).await;
            probe::answer(&platform, Lane::Plans, asked, refusal).await
        }
        _ => worker.handle(message, deadline).await,
    })
    .await
}
