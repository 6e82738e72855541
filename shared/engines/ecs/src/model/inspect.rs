//! Reads one instance.

use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model};
use stackhook_domain::problem::Problem;
use stackhook_domain::shape::Kind;

use super::document::Reader;
use super::keys::BLOCK;
use super::settings;
use super::{Gauge, KEY, Spec, checks, definitions, output};

/// The pure half of the ECS engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct EcsModel;

impl Model for EcsModel {
    fn key(&self) -> &'static str {
        KEY
    }

    fn block(&self) -> Kind {
        Kind::Shape(&BLOCK)
    }

    fn name_key(&self) -> &'static str {
        "`service` or written-out `cluster`"
    }

    fn name(&self, entry: &Entry<'_>) -> Option<Checked<String>> {
        let mut reader = Reader { problems: Vec::new() };
        let address = settings::address(entry, &mut reader);
        Some(address.map(|address| address.physical_name).ok_or(reader.problems))
    }

    fn gauge(&self, entry: &Entry<'_>) -> Option<Checked<Inspection>> {
        let mut reader = Reader { problems: Vec::new() };
        let address = settings::address(entry, &mut reader);
        Some(address.map(|it| Gauge::of(it.cluster).inspection()).ok_or(reader.problems))
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        entry.block.pairs()?;
        let mut reader = Reader { problems: BLOCK.unknown_keys(entry.block) };
        let read = read(entry, files, &mut reader);
        let (errors, warnings): (Vec<_>, Vec<_>) =
            reader.problems.into_iter().partition(Problem::is_error);
        let Some((name, spec)) = read.filter(|_| errors.is_empty()) else { return Err(errors) };
        Ok(Inspection {
            name,
            references: spec.references().into_iter().cloned().collect(),
            spec: spec.encode(),
            outputs: Some(output::ALL.map(str::to_owned).into()),
            warnings,
            ..Inspection::default()
        })
    }
}

/// The physical name and the spec. `None` with no problem means that a file is not loaded yet.
fn read(entry: &Entry<'_>, files: &mut Files<'_>, reader: &mut Reader) -> Option<(String, Spec)> {
    let block = entry.block;
    let address = settings::address(entry, reader);
    let timeout = reader.take(settings::timeout(block));
    let log_lines = reader.take(settings::log_lines(block));
    let name = address.as_ref().map_or("", |address| &address.service);
    let task_source = definitions::task(entry, name, files, reader);
    let service_source = match block.setting("service_definition") {
        Some(path) => Some(definitions::service(entry, path, files, reader)?),
        None if entry.suffix.is_empty() => None,
        None => {
            let problem = block.error("a review environment needs a `service_definition`");
            reader.problems.push(problem.with_help("Each copy's service is created from it."));
            None
        }
    };
    // A field that could not be read would be reported again, as missing.
    let task_source = task_source.filter(|_| reader.problems.is_empty())?;

    let task = task_source.definition();
    let service = service_source.as_ref().map(definitions::Source::definition);
    let task_outline = task.document.outline();
    let service_outline = service.as_ref().map(|service| service.document.outline());
    let flaws = checks::task(&task_outline, service_outline.as_ref());
    reader.problems.extend(flaws.into_iter().map(|flaw| task_source.locate(flaw)));
    if let Some((source, outline)) = service_source.zip(service_outline) {
        let flaws = checks::service(&outline, &task_outline);
        reader.problems.extend(flaws.into_iter().map(|flaw| source.locate(flaw)));
    }
    let before_deploy = match block.setting("before_deploy") {
        Some(node) => Some(settings::before_deploy(node, &task_outline, reader)?),
        None => None,
    };
    let address = address?;
    let at = &block.setting("cluster").unwrap_or(block).location;
    let spec = Spec {
        declared_at: format!("{}:{}", at.file(), at.line),
        cluster: address.cluster,
        service: address.service,
        task,
        settings: service,
        before_deploy,
        timeout: timeout?,
        log_lines: log_lines?,
        is_copy: !entry.suffix.is_empty(),
    };
    Some((address.physical_name, spec))
}
