//! The list of engines.

use std::sync::Arc;

use aws_config::SdkConfig;
pub use stackhook_aws::{Access, Settings};
use stackhook_cloudformation::{CloudFormation, CloudFormationModel};
use stackhook_domain::model::Model;
use stackhook_driver::ports::engine::Engine;
use stackhook_driver::ports::monitor::Monitor;
use stackhook_ec2::{Ec2, Ec2Model};
use stackhook_ecs::{Ecs, EcsModel};
use stackhook_fleet::Discovery;
use stackhook_jobs::Jobs;
pub use stackhook_jobs::Settings as JobSettings;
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
    let jobs = Jobs::in_codebuild(Arc::clone(&access), jobs);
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
