//! The form that a CloudFormation request is.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub(super) struct Form(BTreeMap<String, String>);

impl Form {
    pub(super) fn parse(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().collect())
    }

    pub(super) fn new<const N: usize>(action: &str, fields: [(&str, &str); N]) -> Self {
        let fixed = [("Action", action), ("Version", "2010-05-15")];
        Self(
            fixed
                .into_iter()
                .chain(fields)
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// A field's value; empty if it is absent.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    /// Whether a field, list or structure is there, even an empty one.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.keys().any(|field| belongs(field, name))
    }

    pub(super) fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    /// Removes a field, list or structure.
    pub(super) fn remove(&mut self, name: &str) {
        self.0.retain(|field, _| !belongs(field, name));
    }

    /// Copies a field, list or structure from another form.
    pub(super) fn copy(&mut self, other: &Self, name: &str) {
        let fields = other.0.iter().filter(|(field, _)| belongs(field, name));
        self.0.extend(fields.map(|(field, value)| (field.clone(), value.clone())));
    }

    /// The members of a list of strings.
    pub(super) fn strings(&self, list: &str) -> Vec<&str> {
        (1..)
            .map_while(|number| self.0.get(&format!("{list}.member.{number}")).map(String::as_str))
            .collect()
    }

    /// The members of a list of structures.
    pub(super) fn members(&self, list: &str) -> Vec<Self> {
        let member = |number| {
            let prefix = format!("{list}.member.{number}.");
            let fields = self.0.range(prefix.clone()..);
            Self(
                fields
                    .map_while(|(name, value)| {
                        Some((name.strip_prefix(&prefix)?.to_owned(), value.clone()))
                    })
                    .collect(),
            )
        };
        (1..).map(member).take_while(|member| !member.0.is_empty()).collect()
    }
}

fn belongs(field: &str, name: &str) -> bool {
    field.split('.').next() == Some(name)
}
