//! Reads the keys that every job engine has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Site};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::Node;

/// The keys that [`Common::read`] reads.
pub const COMMON_KEYS: [&str; 6] =
    ["apply_env", "env", "image", "setup", "version", "version_sha256"];

/// The job sets these itself, to give each tool the right credentials.
const RESERVED_VARIABLES: [&str; 2] = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];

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

/// The value at `key`, unless it is absent or empty.
pub fn setting<'a>(block: &'a Node<Expr>, key: &str) -> Option<&'a Node<Expr>> {
    block.get(key).filter(|node| !node.is_null())
}

impl Common {
    /// Reads the entry of `engine`, and refuses every key that is neither common nor in `own`.
    pub fn read(entry: &Entry<'_>, engine: &str, own: &[&str]) -> Checked<Self> {
        let known: Vec<&str> = COMMON_KEYS.iter().chain(own).copied().collect();
        Self::of(entry.block, entry.site, engine, &known)
    }

    pub(crate) fn of(
        block: &Node<Expr>,
        site: &Site,
        place: &str,
        known: &[&str],
    ) -> Checked<Self> {
        block.pairs()?;
        let mut problems = block.unknown_keys(&format!("`{place}`"), known);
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

pub(crate) fn read<T>(
    block: &Node<Expr>,
    key: &str,
    problems: &mut Vec<Problem>,
    parse: impl FnOnce(&Node<Expr>) -> Result<T, Problem>,
) -> Option<T> {
    parse(setting(block, key)?).map_err(|problem| problems.push(problem)).ok()
}

fn image(node: &Node<Expr>) -> Result<String, Problem> {
    let image = node.text()?;
    if !image.is_empty() && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
    {
        return Ok(image.to_owned());
    }
    let problem = node.error(format!("{} is not the name of an image", quoted(image)));
    Err(problem.with_help("Write it as `docker pull` takes it: `registry/name:tag`."))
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
    if setting(block, "version").is_none() {
        return Err(node.error("`version_sha256` needs a `version`"));
    }
    if digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit()) {
        return Ok(digits.to_ascii_lowercase());
    }
    Err(node.error("expected a SHA-256: 64 hexadecimal digits"))
}

fn variables(node: &Node<Expr>) -> Result<BTreeMap<String, Expr>, Problem> {
    let mut variables = BTreeMap::new();
    for pair in node.pairs()? {
        let name = &*pair.key;
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        {
            let problem = pair.location.error(format!("{} cannot name a variable", quoted(name)));
            return Err(problem.with_help("Use letters, digits and `_`, and no digit first."));
        }
        if RESERVED_VARIABLES.contains(&name) {
            let problem = pair.location.error(format!("the job sets `{name}` itself"));
            return Err(problem.with_help("To add a profile, append to that file in `setup`."));
        }
        let value = if pair.value.is_null() { &Expr::default() } else { pair.value.scalar()? };
        variables.insert(name.to_owned(), value.clone());
    }
    Ok(variables)
}

/// Shell commands. They take no reference, so that no value is ever read as shell code.
pub(crate) fn commands(node: &Node<Expr>) -> Result<Vec<String>, Problem> {
    let command = |item: &Node<Expr>| {
        if item.as_map().is_some() {
            let problem = item.expected("a command");
            return Err(problem.with_help("Put quotes around a command that has `: ` in it."));
        }
        item.scalar()?.as_literal().map(str::to_owned).ok_or_else(|| {
            item.error("a command cannot hold a value that is looked up later")
                .with_help("Pass it in `env`, and write `\"$NAME\"` here.")
        })
    };
    node.items()?.iter().map(command).collect()
}
