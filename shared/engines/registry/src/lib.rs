//! The list of engines.

use std::sync::Arc;

use aws_config::SdkConfig;
use stackhook_aws::Access;
pub use stackhook_aws::Settings;
use stackhook_cloudformation::{CloudFormation, CloudFormationModel};
use stackhook_domain::model::Model;
use stackhook_driver::ports::engine::Engine;

/// The pure half of every engine: all that reading a config needs.
pub fn models() -> Vec<Box<dyn Model>> {
    vec![Box::new(CloudFormationModel)]
}

/// The acting half of every engine. `own` holds the function's own credentials and region.
///
/// It makes no call. Keep the engines across invocations: they hold the target role's credentials.
pub fn engines(own: &SdkConfig, settings: Settings) -> Vec<Box<dyn Engine>> {
    let access = Arc::new(Access::new(own, settings));
    vec![Box::new(CloudFormation::new(access))]
}
