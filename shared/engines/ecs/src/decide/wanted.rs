//! An instance with its references looked up.

use serde_json::Value;
use stackhook_domain::reference::{Reference, Supplied, Values};

use crate::json::{UNKNOWN, text};
use crate::model::{Spec, checks};

/// In a plan, any part may be [`UNKNOWN`].
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) cluster: String,
    pub(crate) service: String,
    /// The input of `RegisterTaskDefinition`.
    pub(crate) task: Value,
    /// The service definition.
    pub(crate) settings: Option<Value>,
    /// The container's overrides.
    pub(crate) before_deploy: Option<Value>,
}

/// Where references get their values.
pub(crate) struct Lookup<'a> {
    pub(crate) supplied: &'a Values,
    pub(crate) outside: &'a dyn Fn(&Reference) -> Option<String>,
}

impl Lookup<'_> {
    fn certain(&self, reference: &Reference) -> Option<String> {
        match self.supplied.0.get(reference) {
            Some(Supplied::Known(value)) => Some(value.clone()),
            Some(Supplied::MayChange(_) | Supplied::Unknown) => None,
            None => (self.outside)(reference),
        }
    }

    /// Where to look for the service: today's cluster, even if that may change.
    pub(crate) fn cluster(&self, spec: &Spec) -> Result<String, String> {
        let today = |reference: &Reference| match self.supplied.0.get(reference) {
            Some(Supplied::MayChange(value)) => Some(value.clone()),
            _ => self.certain(reference),
        };
        match spec.cluster.render(&today)? {
            Value::String(cluster) if !cluster.is_empty() => Ok(cluster),
            // ECS would take that for its default cluster.
            _ => Err("`cluster` is empty. Check the reference that gives it.".to_owned()),
        }
    }
}

impl Wanted {
    /// Fails with the file and the cause if a value that was looked up does not fit.
    pub(crate) fn new(spec: &Spec, lookup: &Lookup<'_>) -> Result<Self, String> {
        let value = |reference: &Reference| lookup.certain(reference);
        let task = spec.task.document.render(&value)?;
        let settings = spec.settings.as_ref().map(|it| it.document.render(&value)).transpose()?;
        let before_deploy =
            spec.before_deploy.as_ref().map(|it| it.container.render(&value)).transpose()?;

        let mut flaws = vec![(&spec.task.path, checks::task(&task, settings.as_ref()))];
        let of_service = spec.settings.as_ref().zip(settings.as_ref());
        flaws.extend(
            of_service.map(|(file, settings)| (&file.path, checks::service(settings, &task))),
        );
        let errors = flaws.iter().flat_map(|(path, flaws)| {
            let errors = flaws.iter().filter(|flaw| flaw.is_error);
            errors.map(move |flaw| format!("{path}: {}. {}", flaw.message, flaw.help))
        });
        let errors: Vec<_> = errors.collect();
        if !errors.is_empty() {
            return Err(errors.join("\n"));
        }
        let (cluster, service) = (lookup.cluster(spec)?, spec.service.clone());
        Ok(Self { cluster, service, task, settings, before_deploy })
    }

    pub(crate) fn family(&self) -> &str {
        text(&self.task, "family")
    }

    pub(crate) fn knows_cluster(&self) -> bool {
        self.cluster != UNKNOWN
    }
}
