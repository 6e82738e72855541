//! The list of engines.

use std::sync::Arc;

use aws_config::SdkConfig;
pub use stackhook_aws::{Access, Settings, User, UserBucket};
use stackhook_cloudformation::{CloudFormation, CloudFormationModel};
use stackhook_domain::model::Model;
use stackhook_driver::ports::engine::Engine;
use stackhook_driver::ports::monitor::Monitor;
use stackhook_driver::ports::store::Objects;
use stackhook_ec2::{Ec2, Ec2Model};
use stackhook_ecs::{Ecs, EcsModel};
use stackhook_fleet::Discovery;
pub use stackhook_jobs::Settings as JobSettings;
use stackhook_jobs::{Jobs, Launcher};
use stackhook_kubernetes::KubernetesModel;
use stackhook_pulumi::PulumiModel;
use stackhook_terraform::TerraformModel;

/// The pure half of every engine: all that reading a config needs.
pub fn models() -> Vec<Box<dyn Model>> {
    vec![
        Box::new(CloudFormationModel),
        Box::new(Ec2Model),
        Box::new(EcsModel),
        Box::new(KubernetesModel),
        Box::new(PulumiModel),
        Box::new(TerraformModel),
    ]
}

/// The acting half of the engines that need no job. `own` holds the caller's credentials and region.
///
/// It makes no call. Keep the engines across invocations: they hold the target role's credentials.
pub fn engines(own: &SdkConfig, settings: Settings) -> Vec<Box<dyn Engine>> {
    in_process(Arc::new(Access::new(own, settings)))
}

/// Like [`engines`], with those that run as jobs. Each first runs a stack's `build`.
pub fn all_engines(own: &SdkConfig, settings: Settings, jobs: JobSettings) -> Vec<Box<dyn Engine>> {
    let access = Arc::new(Access::new(own, settings));
    with_jobs(Arc::clone(&access), &Jobs::in_codebuild(access, jobs))
}

/// Like [`all_engines`] and [`monitor`], with the user's own credentials. Jobs run where `launcher`
/// starts them, and share `objects`.
pub fn as_user(
    own: &SdkConfig,
    user: User,
    objects: Arc<dyn Objects>,
    launcher: Box<dyn Launcher>,
) -> (Vec<Box<dyn Engine>>, Box<dyn Monitor>) {
    let access = Arc::new(Access::as_user(own, user));
    let jobs = Jobs::local(Arc::clone(&access), objects, launcher);
    (with_jobs(Arc::clone(&access), &jobs), Box::new(stackhook_aws::Health::new(access)))
}

fn with_jobs(access: Arc<Access>, jobs: &Arc<Jobs>) -> Vec<Box<dyn Engine>> {
    let with_builds = |engine: Box<dyn Engine>| match models()
        .into_iter()
        .find(|model| model.key() == engine.key())
    {
        Some(model) => jobs.with_builds(model, engine),
        None => engine,
    };
    in_process(access).into_iter().chain(jobs.engines()).map(with_builds).collect()
}

fn in_process(access: Arc<Access>) -> Vec<Box<dyn Engine>> {
    vec![
        Box::new(CloudFormation::new(Arc::clone(&access))),
        Box::new(Discovery::new(Arc::clone(&access))),
        Box::new(Ec2::new(Arc::clone(&access))),
        Box::new(Ecs::new(access)),
    ]
}

/// What reads alarms and health URLs after an apply. It makes no call.
pub fn monitor(own: &SdkConfig, settings: Settings) -> Box<dyn Monitor> {
    Box::new(stackhook_aws::Health::new(Arc::new(Access::new(own, settings))))
}
