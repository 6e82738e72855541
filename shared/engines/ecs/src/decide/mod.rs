//! Every decision, as a pure function of what was observed.

pub(crate) mod change;
mod compare;
mod defaults;
pub(crate) mod diagnosis;
mod drift;
mod fields;
pub(crate) mod live;
pub(crate) mod memo;
pub(crate) mod order;
pub(crate) mod rollout;
pub(crate) mod secrets;
#[cfg(test)]
mod tests;
pub(crate) mod wanted;

pub(crate) use compare::task_differences;

const SERVICE_TYPE: &str = "AWS::ECS::Service";
const TASK_DEFINITION_TYPE: &str = "AWS::ECS::TaskDefinition";
