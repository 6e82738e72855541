//! The addresses of the console's pages. Comments and statuses keep them, so they never change.

use std::fmt::Write as _;

use stackhook_domain::ids::Repo;

use super::RunName;

/// Where the console is. The default gives addresses that start at `/`.
#[derive(Clone, Debug, Default)]
pub struct Site(String);

impl Site {
    /// The console at `address`.
    pub fn new(address: &str) -> Self {
        Self(address.trim_end_matches('/').to_owned())
    }

    /// One of a repository's pages. Parameters with no value are left out.
    pub fn page(&self, page: &str, repo: &Repo, query: &[(&str, &str)]) -> String {
        let mut address = format!("{}/{page}/{}", self.0, escape(repo.as_str()));
        for (at, (name, value)) in query.iter().filter(|(_, value)| !value.is_empty()).enumerate() {
            _ = write!(address, "{}{name}={}", if at == 0 { '?' } else { '&' }, escape(value));
        }
        address
    }

    /// The page of a run.
    pub fn run(&self, repo: &Repo, run: &RunName) -> String {
        match run {
            RunName::Branch(name) => self.page("run", repo, &[("branch", name)]),
            RunName::Request(number) => self.page("run", repo, &[("request", &number.to_string())]),
        }
    }
}

/// `text` for a path or a query, with nothing left that Markdown or HTML would act on.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._/".contains(&byte) {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}
