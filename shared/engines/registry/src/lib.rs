//! The list of engines.

use stackhook_cloudformation::CloudFormationModel;
use stackhook_domain::model::Model;

/// The pure half of every engine: all that reading a config needs.
pub fn models() -> Vec<Box<dyn Model>> {
    vec![Box::new(CloudFormationModel)]
}
