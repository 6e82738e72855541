//! Finds in `appspec.yml` what would otherwise fail on the machines, in the middle of a deployment.

use std::collections::BTreeMap;

use stackhook_domain::model::{Checked, FileRef, Files, path};
use stackhook_domain::problem::{Location, Problem, Problems, Severity, nearest, quoted};
use stackhook_domain::yaml::{self, Node};

const NAME: &str = "appspec.yml";
const KEYS: [&str; 6] = ["file_exists_behavior", "files", "hooks", "os", "permissions", "version"];
const SCRIPT_KEYS: [&str; 4] = ["location", "runas", "sudo", "timeout"];
/// The lifecycle events that run scripts.
const HOOKS: [&str; 9] = [
    "BeforeBlockTraffic",
    "AfterBlockTraffic",
    "ApplicationStop",
    "BeforeInstall",
    "AfterInstall",
    "ApplicationStart",
    "ValidateService",
    "BeforeAllowTraffic",
    "AfterAllowTraffic",
];
const MAX_TIMEOUT_SECONDS: u32 = 3600;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Checks the bundle made of `members`, which the place `at` names.
pub(super) fn check(
    members: &BTreeMap<String, FileRef>,
    at: &Location,
    files: &mut Files<'_>,
    problems: &mut Problems,
) -> Checked<()> {
    let Some(file) = members.get(NAME) else {
        let help = match nearest(NAME, members.keys().map(String::as_str)) {
            Some(near) => format!("Rename {}.", quoted(near)),
            None => "CodeDeploy needs it at the top of the bundle.".to_owned(),
        };
        return Err(at.error(format!("this folder has no `{NAME}`")).with_help(help).into());
    };
    let content = files.read(file, at)?;
    let (root, repeats) = yaml::parse_tolerant(&file.path, &content)?;
    root.pairs()?;
    problems.add(repeats);
    if content.starts_with(BOM) {
        let problem = root.location.warning("the agent may not read a file with a byte order mark");
        problems.add(problem.with_help("Save it as UTF-8 without one."));
    }
    problems
        .add(root.unknown_keys("an appspec", &KEYS).into_iter().map(lenient).collect::<Vec<_>>());
    problems.take(member(&root, "version").and_then(|node| node.choice(&[("0.0", ())])));
    let is_windows = member(&root, "os")?.choice(&[("linux", false), ("windows", true)])?;
    let bundle = Bundle { members, is_windows };

    for copy in root.get("files").map(Node::items).transpose()?.unwrap_or_default() {
        problems.take(member(copy, "destination"));
        problems.take(member(copy, "source").and_then(|source| bundle.has(source)));
    }
    let Some(hooks) = root.get("hooks") else { return Ok(()) };
    problems.add(hooks.unknown_keys("`hooks`", &HOOKS));
    for hook in hooks.pairs()? {
        for script in problems.take(hook.value.items()).unwrap_or_default() {
            let unknown = script.unknown_keys("a script", &SCRIPT_KEYS);
            problems.add(unknown.into_iter().map(lenient).collect::<Vec<_>>());
            problems.take(script.get("timeout").map_or(Ok(()), timeout));
            problems.take(bundle.check_script(&hook.key, script, files));
        }
    }
    Ok(())
}

/// The agent passes over keys that it does not know.
fn lenient(problem: Problem) -> Problem {
    Problem { severity: Severity::Warning, ..problem }
}

fn member<'a>(map: &'a Node, key: &str) -> Result<&'a Node, Problem> {
    map.setting(key).ok_or_else(|| map.error(format!("`{key}` is missing here")))
}

fn timeout(node: &Node) -> Result<(), Problem> {
    if (1..=MAX_TIMEOUT_SECONDS).contains(&node.number()?) {
        return Ok(());
    }
    Err(node.error(format!("a script's `timeout` is 1 to {MAX_TIMEOUT_SECONDS} seconds")))
}

struct Bundle<'a> {
    members: &'a BTreeMap<String, FileRef>,
    is_windows: bool,
}

impl Bundle<'_> {
    /// How the machine's file system would take `name`.
    fn fold(&self, name: &str) -> String {
        if self.is_windows { name.replace('\\', "/").to_lowercase() } else { name.to_owned() }
    }

    /// The path in the bundle that `node` names. A leading slash is the bundle's top.
    fn place(&self, node: &Node) -> Result<String, Problem> {
        let text = node.text()?;
        path::join("", self.fold(text).trim_start_matches('/'))
            .ok_or_else(|| node.error(format!("{} leaves the bundle", quoted(text))))
    }

    fn absent(&self, node: &Node, what: &str) -> Problem {
        let name = node.as_str().unwrap_or_default();
        let problem = node.error(format!("{what} {} is not in the bundle", quoted(name)));
        problem.with_help(match nearest(name, self.members.keys().map(String::as_str)) {
            Some(near) => format!("Did you mean {}?", quoted(near)),
            None => format!("Paths start at the folder of `{NAME}`. Check that it is committed."),
        })
    }

    /// Whether `source` is a file or a folder of the bundle.
    fn has(&self, source: &Node) -> Result<(), Problem> {
        let place = self.place(source)?;
        let inside = path::child(&place, "");
        let mut names = self.members.keys().map(|name| self.fold(name));
        let found = names.any(|name| name == place || name.starts_with(&inside));
        if found { Ok(()) } else { Err(self.absent(source, "the source")) }
    }

    fn check_script(&self, hook: &str, script: &Node, files: &mut Files<'_>) -> Checked<()> {
        let location = member(script, "location")?;
        let place = self.place(location)?;
        let found = self.members.iter().find(|(name, _)| self.fold(name) == place);
        let (name, file) =
            found.ok_or_else(|| self.absent(location, &format!("the {hook} script")))?;
        // Other hooks may be large programs, which are not worth loading.
        if self.is_windows || !name.ends_with(".sh") {
            return Ok(());
        }
        let content = files.read(file, &location.location)?;
        let first_line = content.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let fault = if first_line.starts_with(BOM) {
            "starts with a byte order mark"
        } else if content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
            "is saved as UTF-16"
        } else if first_line.starts_with(b"#!") && first_line.ends_with(b"\r") {
            "has Windows line ends (CRLF)"
        } else {
            return Ok(());
        };
        let problem = location.error(format!("{} {fault}, so Linux cannot run it", quoted(name)));
        Err(problem.with_help("Save it as plain UTF-8 with LF line ends.").into())
    }
}
