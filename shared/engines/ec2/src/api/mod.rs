//! The calls to AWS, with their paging and their errors sorted.

mod autoscaling;
mod bucket;
mod codedeploy;

pub(crate) use autoscaling::AutoScaling;
pub(crate) use bucket::{Bucket, Presence, Upload};
pub(crate) use codedeploy::Group;
