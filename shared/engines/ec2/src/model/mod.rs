//! The pure half of the engine: entries, GitLab's files and `appspec.yml`. No SDK, no I/O.

mod appspec;
mod fields;
mod gitlab;
mod keys;
mod refresh;
mod release;
pub(crate) mod spec;
#[cfg(test)]
mod tests;

use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model};
use stackhook_domain::problem::Problems;
use stackhook_domain::shape;

use self::keys::{BLOCK, KINDS};
use self::spec::{Kind, Spec};

/// The pure half of the EC2 engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ec2Model;

impl Model for Ec2Model {
    fn key(&self) -> &'static str {
        crate::KEY
    }

    fn block(&self) -> shape::Kind {
        shape::Kind::Shape(&BLOCK)
    }

    fn name_key(&self) -> &'static str {
        "`deployment_group` or `group`"
    }

    fn name(&self, entry: &Entry<'_>) -> Option<Checked<String>> {
        let given = |key| release::named(entry.block.get("codedeploy")?.get(key)?).ok();
        let (application, group) = (given("application")?, given("deployment_group")?);
        Some(Ok(spec::release_name(&application, &group, entry.suffix)))
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        let block = entry.block;
        block.pairs()?;
        let unknown = BLOCK.unknown_keys(block);
        if !unknown.is_empty() {
            return Err(unknown);
        }
        let mut problems = Problems::default();
        let kind = match KINDS.map(|key| block.setting(key)) {
            [Some(node), None] => {
                release::read(node, entry, files, &mut problems).map(Kind::Release)
            }
            [None, Some(node)] => refresh::read(node, &mut problems).map(Kind::Refresh),
            _ => {
                let problem = block.error("`ec2` needs either `codedeploy` or `instance_refresh`");
                return Err(problem.with_help("For both, write two stacks.").into());
            }
        };
        let warnings = problems.finish()?;
        let spec = Spec::new(kind.ok_or_else(Vec::new)?, entry.suffix);
        Ok(Inspection {
            name: spec.physical_name(),
            references: spec.references(),
            outputs: Some([spec.output().to_owned()].into()),
            spec: spec.encode(),
            warnings,
            ..Inspection::default()
        })
    }
}
