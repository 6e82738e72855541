//! Reads one instance: its entry, and the files that it names.

mod chart;
mod gather;
mod keys;
mod kustomization;
mod manifests;
mod settings;

use stackhook_domain::model::{Checked, Entry, Files, Found, Inspection, Model};
use stackhook_domain::problem::Problem;
use stackhook_domain::shape::Kind;
use stackhook_order::Common;

use self::gather::Gatherer;
use crate::KEY;
use crate::spec::{Source, Spec};

/// The pure half of the Kubernetes engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct KubernetesModel;

impl Model for KubernetesModel {
    fn key(&self) -> &'static str {
        KEY
    }

    fn block(&self) -> Kind {
        Kind::Shape(&keys::BLOCK)
    }

    fn runs_as_job(&self) -> bool {
        true
    }

    fn name(&self, entry: &Entry<'_>) -> Option<Checked<String>> {
        Some(physical_name(entry))
    }

    fn gauge(&self, entry: &Entry<'_>) -> Option<Checked<Inspection>> {
        // None of the stack's own settings, so that the job runs nothing from the repository.
        let common = Common { site: entry.site.clone(), ..Common::default() };
        let spec = stackhook_order::Spec::new(common, "", &(), []).for_reading();
        Some(settings::cluster(entry).map(|name| spec.inspection(name)).map_err(Into::into))
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        let common = Common::read(entry, &keys::BLOCK)?;
        let name = physical_name(entry)?;
        let names = settings::names(entry)?;
        let (outputs, health) = (settings::outputs(entry.block)?, settings::health(entry.block)?);
        let mut gatherer = Gatherer::new(entry, files);
        let source = source(entry, &mut gatherer, &names.namespace);
        let (source, gathered) = gatherer.finish(source)?;
        let unused = unused_keys(entry, &source);
        if !unused.is_empty() {
            return Err(unused);
        }

        let spec = Spec {
            name: names.name,
            namespace: names.namespace,
            copy_of: names.copy_of,
            source,
            health_seconds: health.as_secs(),
            outputs,
            substitutions: gathered.substitutions,
            links: gathered.links,
        };
        let references = spec.references().into_iter().cloned();
        let stored = stackhook_order::Spec::new(common, entry.folder, &spec, references);
        Ok(Inspection {
            outputs: Some(spec.outputs.into_keys().collect()),
            warnings: gathered.warnings,
            ..stored.inspection(name)
        })
    }
}

fn physical_name(entry: &Entry<'_>) -> Checked<String> {
    let (cluster, names) = (settings::cluster(entry)?, settings::names(entry)?);
    Ok(match entry.block.setting("policy") {
        Some(_) => format!("{cluster}/policy:{}", names.name),
        None => format!("{cluster}/{}/{}", names.namespace, names.name),
    })
}

fn source(entry: &Entry<'_>, gatherer: &mut Gatherer<'_, '_>, namespace: &str) -> Checked<Source> {
    let block = entry.block;
    let mut given =
        ["path", "chart", "policy"].into_iter().filter_map(|key| Some((key, block.setting(key)?)));
    let (key, node) = match (given.next(), given.next()) {
        (Some(only), None) => only,
        (_, second) => {
            let at = second.map_or(block, |(_, node)| node);
            let problem =
                at.error("`kubernetes` needs exactly one of `path`, `chart` and `policy`");
            return Err(problem
                .with_help("`path` takes manifests, a kustomization or a chart in the repository.")
                .into());
        }
    };
    if key == "chart" {
        return chart::with_values(chart::remote(node)?, entry, gatherer);
    }
    let at = &node.location;
    let (path, found) = gatherer.find(entry.folder, node.text()?, at)?;
    if key == "policy" {
        if !entry.suffix.is_empty() {
            return Err(node.error("a policy cannot have a review environment").into());
        }
        let mode = block.setting("mode").map(|mode| mode.choice(&keys::MODES)).transpose()?;
        return Ok(Source::Policy {
            files: manifests::policies(&path, found, at, gatherer)?,
            mode,
        });
    }
    match &found {
        Found::Folder(folder) if kustomization::file_in(folder).is_some() => {
            kustomization::gather(&path, at, gatherer);
            Ok(Source::Kustomization(path))
        }
        Found::Folder(folder) if folder.tree.entries.contains_key(chart::FILE) => {
            let chart = chart::local(path, at, gatherer)?;
            chart::with_values(chart, entry, gatherer)
        }
        _ => manifests::objects(&path, found, namespace, at, gatherer).map(Source::Manifests),
    }
}

/// Refuses the keys that mean nothing for `source`.
fn unused_keys(entry: &Entry<'_>, source: &Source) -> Vec<Problem> {
    let is_chart = matches!(source, Source::Helm { .. });
    let is_policy = matches!(source, Source::Policy { .. });
    let uses = [
        ("values", is_chart, "a Helm chart"),
        ("value_files", is_chart, "a Helm chart"),
        ("version", is_chart || matches!(source, Source::Kustomization(_)), "Helm or kustomize"),
        ("mode", is_policy, "a `policy`"),
        ("namespace", !is_policy, "a `path` or a `chart`"),
        ("outputs", !is_policy, "a `path` or a `chart`"),
    ];
    let unused = uses.into_iter().filter(|(_, is_used, _)| !is_used);
    let problem = |(key, _, purpose)| {
        let problem = entry.block.setting(key)?.error(format!("`{key}` has no effect here"));
        Some(problem.with_help(format!("It is only for {purpose}.")))
    };
    unused.filter_map(problem).collect()
}
