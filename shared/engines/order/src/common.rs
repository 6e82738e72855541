//! Reads the keys that every job engine has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::job::{commands, image, variables};
use stackhook_domain::model::{Checked, Entry, Site};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::shape::{Key, Kind, Shape, key};
use stackhook_domain::yaml::Node;

/// The keys that [`Common::read`] reads.
pub const COMMON_KEYS: &[Key] = &[
    key(
        "apply_env",
        Kind::NAMED_TEXTS,
        "Variables for applies and deletions only. They win over `env`.",
    ),
    key("env", Kind::NAMED_TEXTS, "Variables for every job."),
    key("image", Kind::Text, "The container image that jobs run in."),
    key("setup", Kind::TEXTS, "Shell commands that run before the tool."),
    key("version", Kind::Text, "The tool's exact version. Default: what the image has."),
    key("version_sha256", Kind::SHA256, "The SHA-256 of that version's archive."),
];

/// Where and how a stack's jobs run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Common {
    /// The container image. `None` is the project's.
    pub image: Option<String>,
    /// The tool's exact version, with no leading `v`. `None` takes what the image has.
    pub version: Option<String>,
    /// The SHA-256 of that version's archive, in lower-case hexadecimal.
    pub version_sha256: Option<String>,
    /// Variables for every job.
    pub env: BTreeMap<String, Expr>,
    /// Variables for jobs that may change the instance. They win over `env`.
    pub apply_env: BTreeMap<String, Expr>,
    /// Shell commands that run before the tool.
    pub setup: Vec<String>,
    /// The target's `network` and `cluster`.
    pub site: Site,
}

impl Common {
    /// Reads an entry, and refuses every key that `shape` lacks. That shares [`COMMON_KEYS`].
    pub fn read(entry: &Entry<'_>, shape: &Shape) -> Checked<Self> {
        let (block, site) = (entry.block, entry.site);
        block.pairs()?;
        let mut problems = shape.unknown_keys(block);
        let common = Self {
            image: read(block, "image", &mut problems, image),
            version: read(block, "version", &mut problems, version),
            version_sha256: read(block, "version_sha256", &mut problems, |pin| sha256(block, pin)),
            env: read(block, "env", &mut problems, variables).unwrap_or_default(),
            apply_env: read(block, "apply_env", &mut problems, variables).unwrap_or_default(),
            setup: read(block, "setup", &mut problems, commands).unwrap_or_default(),
            site: site.clone(),
        };
        if problems.is_empty() { Ok(common) } else { Err(problems) }
    }
}

fn read<T>(
    block: &Node<Expr>,
    key: &str,
    problems: &mut Vec<Problem>,
    parse: impl FnOnce(&Node<Expr>) -> Result<T, Problem>,
) -> Option<T> {
    parse(block.setting(key)?).map_err(|problem| problems.push(problem)).ok()
}

fn version(node: &Node<Expr>) -> Result<String, Problem> {
    let typed = node.text()?;
    let version = typed.strip_prefix('v').unwrap_or(typed);
    let (numbers, suffix) = version.split_once('-').unwrap_or((version, ""));
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    if numbers.split('.').count() == 3
        && numbers.split('.').all(is_number)
        && suffix.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
    {
        return Ok(version.to_owned());
    }
    let problem = node.error(format!("{} is not an exact version", quoted(typed)));
    Err(problem.with_help("Write all three numbers, such as `1.11.5`."))
}

fn sha256(block: &Node<Expr>, node: &Node<Expr>) -> Result<String, Problem> {
    let digits = node.text()?;
    if block.setting("version").is_none() {
        return Err(node.error("`version_sha256` needs a `version`"));
    }
    if digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit()) {
        return Ok(digits.to_ascii_lowercase());
    }
    Err(node.error("expected a SHA-256: 64 hexadecimal digits"))
}
