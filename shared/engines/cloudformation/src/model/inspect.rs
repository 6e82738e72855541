//! Reads one instance: its entry, parameter files and templates.

use std::sync::Arc;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model};
use stackhook_domain::problem::Problem;
use stackhook_domain::shape::Kind;
use stackhook_domain::yaml::Node;

use super::bundle::{Bundle, Gatherer};
use super::checks::{self, Stack};
use super::findings::Findings;
use super::keys::BLOCK;
use super::settings;
use super::{KEY, Spec, TemplateSource, jinja, parameter_file, stack_input, unbuilt};

/// The pure half of the CloudFormation engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct CloudFormationModel;

impl Model for CloudFormationModel {
    fn key(&self) -> &'static str {
        KEY
    }

    fn block(&self) -> Kind {
        Kind::Shape(&BLOCK)
    }

    fn name(&self, entry: &Entry<'_>) -> Option<Checked<String>> {
        Some(settings::stack_name(entry).map_err(Into::into))
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        entry.block.pairs()?;
        let completed = stack_input::complete(entry, files)?;
        let block = completed.as_ref().unwrap_or(entry.block);
        let entry = &Entry { block, ..*entry };
        let mut findings = Findings::default();
        findings.extend(BLOCK.unknown_keys(block));
        let name = findings.take(settings::stack_name(entry));
        let capabilities = findings.take(settings::capabilities(block));
        let kept = findings.take(settings::kept_parameters(block));
        let values = findings.take(parameter_file::merge(entry, kept.as_ref(), files));
        let mut spec = settings::options(entry, files, &mut findings);
        let bundle = template(entry, files, &mut spec, &mut findings);

        let mut inspection = Inspection::default();
        if let (Some(capabilities), Some(kept), Some(values)) = (capabilities, kept, values) {
            settings::check_tags(&values.tags, &mut findings);
            if let Some(bundle) = bundle {
                let stack = Stack {
                    name: name.as_deref(),
                    account: Some(entry.account),
                    region: entry.region,
                    at: &block.setting("template").unwrap_or(block).location,
                    parameters: &values.parameters,
                    kept: &kept,
                    capabilities: &capabilities,
                };
                let links = checks::check(&bundle, &stack, &mut findings);
                let template = &bundle.document.template;
                let outputs = || template.outputs.keys().cloned().collect();
                inspection.outputs = (!template.generates_outputs()).then(outputs);
                (inspection.exports, inspection.imports) = (links.exports, links.imports);
            }
            spec.parameters = values.parameters.into_iter().map(|(k, v)| (k, v.value)).collect();
            spec.tags = values.tags.into_iter().map(|(k, v)| (k, v.value)).collect();
            spec.stack_policy = spec.stack_policy.or(values.stack_policy);
            spec.keep_parameters = kept.into_keys().collect();
            spec.capabilities = capabilities;
        }
        Ok(Inspection {
            warnings: findings.finish()?,
            name: name.unwrap_or_default(),
            references: spec.references().cloned().collect(),
            spec: spec.encode(),
            ..inspection
        })
    }
}

/// Notes in `spec` where the template is, and gathers it if it is in the repository.
fn template(
    entry: &Entry<'_>,
    files: &mut Files<'_>,
    spec: &mut Spec,
    findings: &mut Findings,
) -> Option<Arc<Bundle>> {
    let block = entry.block;
    let Some(node) = block.setting("template") else {
        let problem = block.error("`cloudformation` needs a `template`");
        findings.add(problem.with_help("Give the template's path, relative to this file."));
        return None;
    };
    spec.template_vars = findings.take(settings::template_vars(block))?;
    if let Some(remote) = findings.take(settings::remote_template(block, node))? {
        let address = node.as_str()?.split(['?', '#']).next()?;
        findings.extend(unused_vars(block, jinja::applies_to(address)));
        spec.template = remote;
        return None;
    }

    let mut gatherer = Gatherer::new(files, &spec.template_vars);
    let bundle = findings.take(gatherer.bundle(entry.folder, node.as_str()?, &node.location))?;
    let Gatherer { documents, bundles, .. } = gatherer;
    findings.extend(unused_vars(block, bundles.keys().any(|path| jinja::applies_to(path))));
    for bundle in bundles.values().flatten() {
        findings.extend(bundle.document.warnings.iter().cloned());
        unbuilt::check(bundle, files, findings);
    }
    spec.documents = documents.into_iter().collect();
    spec.template = TemplateSource::File { path: bundle.path.clone() };
    Some(bundle)
}

fn unused_vars(block: &Node<Expr>, is_rendered: bool) -> Option<Problem> {
    let vars = block.setting("template_vars").filter(|_| !is_rendered)?;
    let problem = vars.error("`template_vars` has no effect: no template's name ends in `.j2`");
    Some(problem.with_help("Rename the template, or use `parameters`."))
}
