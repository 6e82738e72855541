//! How a service differs from what was applied.

use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::plan::Difference;
use stackhook_domain::plan::Value::Hidden;

use super::change::Survey;
use super::compare::{service_differences, task_differences};
use super::fields::difference;
use super::{SERVICE_TYPE, TASK_DEFINITION_TYPE, secrets};

impl Survey<'_> {
    pub(crate) fn drift(&self) -> Drift {
        let Self { wanted, last, next, .. } = self;
        let drifted = |name: &str, kind: &str, change| Drifted {
            name: name.to_owned(),
            resource_type: kind.to_owned(),
            change,
        };
        let Some((service, revision)) = self.live else {
            let gone = drifted(&wanted.service, SERVICE_TYPE, Change::Deleted);
            return Drift { resources: vec![gone], unchecked: Vec::new() };
        };
        // What a changed outside value would do to our own revision is reported as that value.
        let is_ours =
            revision.is_active && last.is_some_and(|last| last.revision() == revision.arn);
        let of_task =
            if is_ours { Vec::new() } else { task_differences(&wanted.task, revision, *last) };

        let settings =
            wanted.settings.iter().flat_map(|it| service_differences(it, service, *last));
        let wreck = self
            .wreck
            .map(|it| difference("rolloutState", Some(&it.rollout_state), Some("COMPLETED")));
        let mut of_service: Vec<_> = settings.chain(wreck).map(property).collect();
        if let Some(last) = last {
            of_service.extend(last.outside.changes(&next.outside));
            let hidden = |path| Property { path, expected: Hidden, actual: Hidden };
            of_service.extend(last.secrets.rotated(&next.secrets).into_iter().map(hidden));
        }
        let all = [
            (wanted.service.as_str(), SERVICE_TYPE, of_service),
            (wanted.family(), TASK_DEFINITION_TYPE, of_task.into_iter().map(property).collect()),
        ];
        let modified = all.into_iter().filter(|(.., properties)| !properties.is_empty());
        let is_compared = |name: &String| {
            next.secrets.0.contains_key(name)
                && last.is_some_and(|it| it.secrets.0.contains_key(name))
        };
        let unchecked =
            secrets::sources(&wanted.task).into_keys().filter(|name| !is_compared(name));
        Drift {
            resources: modified
                .map(|(name, kind, found)| drifted(name, kind, Change::Modified(found)))
                .collect(),
            unchecked: unchecked.map(|name| format!("secrets.{name}")).collect(),
        }
    }
}

fn property(Difference { path, before, after, .. }: Difference) -> Property {
    Property { path, expected: after, actual: before }
}
