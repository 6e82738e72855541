//! One call to a forge, before it is made.

use reqwest::Method;
use serde_json::Value;
use stackhook_domain::ids::{Repo, Thread};

/// The most bytes of an answer, unless the call says otherwise.
const ANSWER_LIMIT: usize = 64 << 20;

/// What a call needs to be allowed. Each forge has its own name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Identity,
    Metadata,
    Code,
    Requests,
    RequestComments,
    Issues,
    Statuses,
    Checks,
    Merge,
    Rights,
    Teams,
    Hooks,
}

impl Need {
    pub(crate) fn comments(thread: Thread) -> Self {
        match thread {
            Thread::Request(_) => Self::RequestComments,
            Thread::Issue(_) => Self::Issues,
        }
    }
}

/// What a call is about, by which a GitHub App picks its token.
#[derive(Clone, Debug)]
pub(crate) enum Scope {
    /// The token's own account, or the App itself.
    Own,
    Repo(Repo),
    Organisation(String),
    Installation {
        account: String,
        id: u64,
    },
}

impl Scope {
    /// The user or organisation, in lower case; empty for [`Scope::Own`].
    pub(crate) fn account(&self) -> String {
        match self {
            Self::Own => "",
            Self::Repo(repo) => repo.as_str().split('/').next().unwrap_or_default(),
            Self::Organisation(account) | Self::Installation { account, .. } => account,
        }
        .to_lowercase()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(super) method: Method,
    /// Below the API's root, and encoded.
    pub(super) path: String,
    pub(super) query: Vec<(String, String)>,
    pub(super) body: Option<Value>,
    pub(super) need: Need,
    pub(super) scope: Scope,
    pub(super) accept: Option<&'static str>,
    pub(super) limit: usize,
    /// Whether making it twice does no harm.
    pub(super) repeatable: bool,
    /// Whether its answer is kept, to ask next time only whether it has changed.
    pub(super) conditional: bool,
    /// Whether it may take long, and lead to another host.
    pub(super) download: bool,
}

impl Call {
    pub(crate) fn get(scope: Scope, need: Need, path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            body: None,
            need,
            scope,
            accept: None,
            limit: ANSWER_LIMIT,
            repeatable: true,
            conditional: true,
            download: false,
        }
    }

    pub(crate) fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.query.push((name.to_owned(), value.to_string()));
        self
    }

    /// Makes it a write that is never repeated.
    pub(crate) fn write(self, method: Method, body: Value) -> Self {
        Self { method, body: Some(body), repeatable: false, conditional: false, ..self }
    }

    /// Makes it a write that sets something to a value, and so can be repeated.
    pub(crate) fn set(self, method: Method, body: Value) -> Self {
        Self { repeatable: true, ..self.write(method, body) }
    }

    /// For an answer that will not be asked for again.
    pub(crate) fn once(self) -> Self {
        Self { conditional: false, ..self }
    }

    /// For a file's bytes.
    pub(crate) fn download(self, accept: &'static str) -> Self {
        Self { accept: Some(accept), download: true, ..self.once() }
    }

    pub(crate) fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} /{}", self.method, self.path)
    }
}
