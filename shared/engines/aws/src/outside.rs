//! Looks up the references that point into a target: `ssm.`, `external.` and `secrets.`.

use std::collections::BTreeMap;

use aws_sdk_ssm::types::ParameterType;
use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::drift::Property;
use stackhook_domain::plan::Value;
use stackhook_domain::reference::Reference;

use crate::fault::{Fault, Sorted};
use crate::mask::Masker;
use crate::target::Target;

/// Where stackhook keeps its own secrets. The target roles are denied it as well.
const OWN_SECRETS: &str = "stackhook/system/";
/// A plain value up to this length serves as its own version, so that drift can show it.
const LONGEST_REMEMBERED: usize = 120;

/// Which version of each outside value was used. Safe to store: nothing in it is derived from
/// the value of a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Versions(Vec<(Reference, String)>);

impl Versions {
    /// The version of `reference`.
    pub fn of(&self, reference: &Reference) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == reference).map(|(_, version)| version.as_str())
    }

    /// The values that are no longer as they were.
    pub fn changes(&self, now: &Self) -> Vec<Property> {
        let changed = self.0.iter().filter(|(reference, then)| now.of(reference) != Some(then));
        let describe = |(reference, then): &(Reference, String)| {
            let show = |version: &str| {
                if reference.is_secret() { Value::Hidden } else { Value::Text(version.to_owned()) }
            };
            Property {
                path: reference.to_string(),
                expected: show(then),
                actual: now.of(reference).map_or(Value::Absent, show),
            }
        };
        changed.map(describe).collect()
    }
}

struct Found {
    value: String,
    version: String,
}

impl Found {
    fn plain(value: String) -> Self {
        let version = match value.len() {
            ..=LONGEST_REMEMBERED => value.clone(),
            length => format!("({length} bytes, digest {})", Digest::of(&value)),
        };
        Self { value, version }
    }
}

/// The outside values of one instance, as they are now. It lives for one step, and is never stored.
#[derive(Default)]
pub struct Outside {
    found: BTreeMap<Reference, Found>,
    missing: BTreeMap<Reference, String>,
    masker: Masker,
}

impl Outside {
    /// Looks up those of `references` that are the target's to answer.
    pub async fn look_up(target: &Target, references: &[&Reference]) -> Result<Self, Fault> {
        let mut outside = Self::default();
        for &reference in references {
            if outside.found.contains_key(reference) || outside.missing.contains_key(reference) {
                continue;
            }
            let answer = ask(target, reference, None).await.map_err(|fault| {
                fault.reworded(|text| format!("`{reference}` could not be read. {text}"))
            })?;
            match answer {
                Answer::Found(found) => {
                    if reference.is_secret() {
                        outside.masker.add(&found.value);
                    }
                    outside.found.insert(reference.clone(), found);
                }
                Answer::Missing(why) => {
                    let text = format!("`{reference}` has no value: {why}");
                    outside.missing.insert(reference.clone(), text);
                }
                Answer::NotOutside => {}
            }
        }
        Ok(outside)
    }

    /// Also masks the secrets as they were at `versions`, since a target goes on quoting a value
    /// after its rotation. False if one of them can no longer be had.
    pub async fn recall(&mut self, target: &Target, versions: &Versions) -> Result<bool, Fault> {
        let mut complete = true;
        for (reference, version) in &versions.0 {
            let current = self.found.get(reference).is_some_and(|now| now.version == *version);
            if current || !reference.is_secret() {
                continue;
            }
            match ask(target, reference, Some(version)).await {
                Ok(Answer::Found(found)) => {
                    complete &= found.version == *version;
                    self.masker.add(&found.value);
                }
                Err(fault @ Fault::Passing(_)) => return Err(fault),
                _ => complete = false,
            }
        }
        Ok(complete)
    }

    /// The value of `reference`.
    pub fn value(&self, reference: &Reference) -> Option<&str> {
        self.found.get(reference).map(|found| found.value.as_str())
    }

    /// One sentence for each reference that has no value.
    pub fn missing(&self) -> Vec<&str> {
        self.missing.values().map(String::as_str).collect()
    }

    /// The versions of the values that were found.
    pub fn versions(&self) -> Versions {
        let versions = self.found.iter().map(|(name, found)| (name.clone(), found.version.clone()));
        Versions(versions.collect())
    }

    /// Masks the secrets that were found or recalled.
    pub fn masker(&self) -> &Masker {
        &self.masker
    }
}

enum Answer {
    Found(Found),
    Missing(String),
    NotOutside,
}

async fn ask(target: &Target, reference: &Reference, at: Option<&str>) -> Result<Answer, Fault> {
    match reference {
        Reference::External { stack, key } => output(target, stack, key).await,
        Reference::Parameter(path) => plain_parameter(target, path).await,
        Reference::SecretParameter { path, field } => {
            Ok(pick(secret_parameter(target, path, at).await?, field.as_deref()))
        }
        Reference::Secret { name, field } => {
            Ok(pick(secret(target, name, at).await?, field.as_deref()))
        }
        Reference::Output { .. } | Reference::CommitSha | Reference::RequestNumber => {
            Ok(Answer::NotOutside)
        }
    }
}

async fn output(target: &Target, stack: &str, key: &str) -> Result<Answer, Fault> {
    let described = target.cloudformation().describe_stacks().stack_name(stack).send().await;
    let described = match described.sorted("DescribeStacks") {
        Err(fault) if fault.says("does not exist") => {
            return Ok(Answer::Missing(format!("the target has no stack `{stack}`.")));
        }
        other => other?,
    };
    let outputs: BTreeMap<_, _> = (described.stacks().iter().flat_map(|stack| stack.outputs()))
        .filter_map(|output| output.output_key().zip(output.output_value()))
        .collect();
    Ok(match outputs.get(key) {
        Some(&value) => Answer::Found(Found::plain(value.to_owned())),
        None if outputs.is_empty() => Answer::Missing(format!("`{stack}` has no outputs.")),
        None => {
            let names: Vec<_> = outputs.into_keys().collect();
            Answer::Missing(format!("the outputs of `{stack}` are {}.", names.join(", ")))
        }
    })
}

async fn parameter(
    target: &Target,
    name: &str,
    decrypt: bool,
) -> Result<Option<aws_sdk_ssm::types::Parameter>, Fault> {
    if name.contains(OWN_SECRETS) {
        return Err(Fault::permanent(
            "It is one of stackhook's own secrets. Keep yours under /stackhook/secrets/.",
        ));
    }
    let answer = target.ssm().get_parameter().name(name).with_decryption(decrypt).send().await;
    match answer.sorted("GetParameter") {
        Err(fault) if fault.is("ParameterNotFound") || fault.is("ParameterVersionNotFound") => {
            Ok(None)
        }
        other => Ok(other?.parameter),
    }
}

fn no_parameter(path: &str) -> Answer {
    Answer::Missing(format!("Parameter Store has no `{path}` in the target's region."))
}

async fn plain_parameter(target: &Target, path: &str) -> Result<Answer, Fault> {
    let Some(parameter) = parameter(target, path, false).await? else {
        return Ok(no_parameter(path));
    };
    if parameter.r#type == Some(ParameterType::SecureString) {
        return Err(Fault::permanent(format!(
            "It is a SecureString. Write `secrets.ssm.{path}`, so that it is kept secret."
        )));
    }
    Ok(Answer::Found(Found::plain(parameter.value.unwrap_or_default())))
}

async fn secret_parameter(target: &Target, path: &str, at: Option<&str>) -> Result<Answer, Fault> {
    let name = match at.and_then(|version| version.split('@').next()) {
        Some(number) => format!("{path}:{number}"),
        None => path.to_owned(),
    };
    let Some(parameter) = parameter(target, &name, true).await? else {
        return Ok(no_parameter(path));
    };
    // The number alone starts at 1 again when a parameter is deleted and made anew.
    let written = parameter.last_modified_date.and_then(|date| date.to_millis().ok());
    let version = format!("{}@{}", parameter.version, written.unwrap_or_default());
    Ok(Answer::Found(Found { value: parameter.value.unwrap_or_default(), version }))
}

async fn secret(target: &Target, name: &str, at: Option<&str>) -> Result<Answer, Fault> {
    let request = target.secrets().get_secret_value().secret_id(name);
    let answer = request.set_version_id(at.map(str::to_owned)).send().await;
    let secret = match answer.sorted("GetSecretValue") {
        Err(fault) if fault.is("ResourceNotFoundException") || fault.says("for deletion") => {
            let why = format!("Secrets Manager has no `{name}` in the target's region.");
            return Ok(Answer::Missing(why));
        }
        other => other?,
    };
    Ok(match secret.secret_string {
        Some(value) => {
            Answer::Found(Found { value, version: secret.version_id.unwrap_or_default() })
        }
        None => Answer::Missing("the secret is binary, and only text can be used.".to_owned()),
    })
}

/// Takes one field of a secret that is a JSON object. No message quotes any part of the secret.
fn pick(answer: Answer, field: Option<&str>) -> Answer {
    let (Answer::Found(found), Some(field)) = (&answer, field) else { return answer };
    type Fields<'a> = BTreeMap<String, &'a serde_json::value::RawValue>;
    let Ok(fields) = serde_json::from_str::<Fields<'_>>(&found.value) else {
        return Answer::Missing(format!("the secret is no JSON object, so drop `#{field}`."));
    };
    let Some(raw) = fields.get(field).map(|raw| raw.get()) else {
        return Answer::Missing(format!("the secret has no field `{field}`."));
    };
    let value = serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned());
    Answer::Found(Found { value, version: found.version.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(secret: &str, field: &str) -> Result<String, String> {
        let found = Found { value: secret.to_owned(), version: "1".to_owned() };
        match pick(Answer::Found(found), Some(field)) {
            Answer::Found(found) => Ok(found.value),
            Answer::Missing(why) => Err(why),
            Answer::NotOutside => unreachable!(),
        }
    }

    #[test]
    fn a_field_is_taken_as_it_was_typed() {
        let secret = r#"{"password": "a\"b", "version": 1.10}"#;
        assert_eq!(picked(secret, "password").unwrap(), "a\"b");
        assert_eq!(picked(secret, "version").unwrap(), "1.10");
        assert_eq!(picked(secret, "user").unwrap_err(), "the secret has no field `user`.");
        assert!(!picked("hunter2", "user").unwrap_err().contains("hunter2"));
    }

    #[test]
    fn changes_show_plain_values_and_hide_secrets() {
        let plain = |path: &str| Reference::Parameter(path.to_owned());
        let secret = Reference::Secret { name: "db".to_owned(), field: None };
        let versions = |pairs: &[(&Reference, &str)]| {
            Versions(pairs.iter().map(|&(name, at)| (name.clone(), at.to_owned())).collect())
        };
        let (same, moved, gone) = (plain("/same"), plain("/moved"), plain("/gone"));
        let then = versions(&[(&same, "a"), (&moved, "a"), (&gone, "a"), (&secret, "v1")]);
        let now = versions(&[(&same, "a"), (&moved, "b"), (&secret, "v2")]);
        let text = |text: &str| Value::Text(text.to_owned());
        let changes: Vec<_> =
            then.changes(&now).into_iter().map(|change| (change.expected, change.actual)).collect();
        assert_eq!(
            changes,
            [(text("a"), text("b")), (text("a"), Value::Absent), (Value::Hidden, Value::Hidden)]
        );
    }
}
