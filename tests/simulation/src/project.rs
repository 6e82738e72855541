//! The repository that random people work on, and what each of its commits asks for.
//!
//! It is read here without the domain's help, so that the judge does not share the driver's mistakes.
//! Edits only replace lines, which keeps merging simple.

use std::collections::BTreeMap;

use fastrand::Rng;
use stackhook_domain::ids::Identity;
use stackhook_domain::time::Timestamp;

use crate::forge::{BRANCH, Files, RELEASE};
use crate::installation::{ACCOUNT, REGION};
use crate::toy::{Content, KEY};

const CONFIG: &str = "stackhook.yaml";
/// Each stack, after the one whose output it takes.
const STACKS: [(&str, Option<&str>); 6] = [
    ("base", None),
    ("net", Some("base")),
    ("app", Some("net")),
    ("extra", Some("base")),
    ("side", None),
    (BYSTANDER, None),
];
/// The stack that nobody ever changes.
pub(crate) const BYSTANDER: &str = "still";
/// The stack that [`Layout::manual`] is about.
pub(crate) const MANUAL: &str = "app";
/// The stack that [`Layout::on_merge`] is about.
pub(crate) const ON_MERGE: &str = "extra";
/// The stack that only the neighbouring repository has.
pub(crate) const NEIGHBOURS: &str = "theirs";
/// The region of the second target.
pub(crate) const PROD: &str = "eu-west-1";
/// The region of the target that follows [`RELEASE`].
const EDGE: &str = "ap-south-1";
/// Closed for the last four minutes of every ten.
const WINDOW: &str = "0-5,10-15,20-25,30-35,40-45,50-55 * * * * UTC";
/// What makes an entry invalid.
const TYPO: &str = "tempalte";
const LOOSE_RULES: &str = "rules: [{ approvals: 0, confirm: never }]";

/// What stays the same throughout a story.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    /// Whether every stack also goes to a second target, after the first.
    pub staged: bool,
    /// Whether that second target is a later wave, in place of being `after` the first.
    pub waved: bool,
    pub deletes: bool,
    pub manual: bool,
    pub on_merge: bool,
    pub automerge: bool,
    /// Whether a merge or push needs an approval too.
    pub approvals: bool,
    pub heals: bool,
    pub ignores_dial: bool,
    pub window: bool,
    /// Whether people roll back, redeploy, freeze and declare emergencies.
    pub incidents: bool,
    /// Whether every stack also goes to a target that follows [`RELEASE`].
    pub released: bool,
    /// Whether a second repository is in use.
    pub neighbour: bool,
    /// Whether plans and records are too large for the table.
    pub bulky: bool,
}

impl Layout {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut one_in = |n| rng.u8(0..n) == 0;
        let staged = one_in(4);
        Self {
            staged,
            waved: staged && one_in(2),
            deletes: one_in(2),
            manual: one_in(5),
            on_merge: one_in(5),
            automerge: one_in(6),
            approvals: one_in(5),
            heals: one_in(2),
            ignores_dial: one_in(2),
            window: one_in(8),
            incidents: one_in(2),
            released: one_in(6),
            neighbour: one_in(6),
            bulky: one_in(20),
        }
    }

    pub fn first_commit(self) -> Files {
        let mut targets = "staging: {}".to_owned();
        if self.staged {
            let after = if self.waved { "" } else { ", after: [staging]" };
            targets += &format!(", prod: {{ region: {PROD}{after} }}");
        }
        if self.released {
            targets += &format!(", edge: {{ region: {EDGE}, branch: {RELEASE} }}");
        }
        let several = self.staged || self.released;
        let targets = if several { format!("targets: {{ {targets} }}") } else { String::new() };
        let rules = [
            (self.deletes, "{ removed: delete }".to_owned()),
            (self.automerge, "{ automerge: true }".to_owned()),
            (self.approvals, "{ approvals: 1 }".to_owned()),
            (self.heals, "{ drift: heal }".to_owned()),
            (self.ignores_dial, "{ ignore_drift: ['*.Dial'] }".to_owned()),
            (self.window, format!("{{ window: '{WINDOW}' }}")),
            (self.manual, format!("{{ stacks: [{MANUAL}], apply: manual }}")),
            (self.on_merge, format!("{{ stacks: [{ON_MERGE}], apply: on_merge }}")),
        ];
        let rules: Vec<_> = rules.into_iter().filter(|rule| rule.0).map(|rule| rule.1).collect();
        let mut config = format!("version: 1\n{targets}\nstacks:\n");
        let (pad, padded) = match self.bulky {
            true => (format!(", Pad: {}", "x".repeat(3100)), "resource Pad {Size}{Pad}{Pad}\n"),
            false => (String::new(), ""),
        };
        let mut files = Files::new();
        for (name, upstream) in STACKS {
            let input = upstream.map(|up| format!(", In: \"${{{{ stacks.{up}.outputs.Out }}}}\""));
            let (input, passed) = input.map_or((String::new(), ""), |input| (input, "-{In}"));
            let toy = format!(
                "template: {name}.toy, name: {name}, parameters: {{ Size: 0{input}{pad} }}"
            );
            let rollout = match (self.waved, name) {
                (false, _) => "",
                (true, "net") => "rollout: [{ targets: staging, pause: 1m, confirm: true }], ",
                (true, _) => "rollout: [{ targets: staging }], ",
            };
            config += &format!("  {name}: {{ targets: all, {rollout}toy: {{ {toy} }} }}\n");
            let template = format!(
                "resource App 0{passed}\ndata Db-{name} 0\noutput Out 0{passed}\n# fails\n{padded}"
            );
            files.insert(format!("{name}.toy"), template);
        }
        files.insert(CONFIG.to_owned(), format!("{config}rules: [{}]\n", rules.join(", ")));
        files
    }

    /// Every instance that there can be.
    pub fn identities(self) -> Vec<Identity> {
        let regions = [(true, REGION), (self.staged, PROD), (self.released, EDGE)];
        (regions.into_iter().filter_map(|(exists, region)| exists.then_some(region)))
            .flat_map(|at| STACKS.map(|(name, _)| Identity::of(ACCOUNT, at, KEY, name)))
            .collect()
    }

    /// The branches that targets follow.
    pub fn branches(self) -> impl Iterator<Item = &'static str> {
        [BRANCH].into_iter().chain(self.released.then_some(RELEASE))
    }
}

pub(crate) fn branch_of(identity: &Identity) -> &'static str {
    if identity.region() == EDGE { RELEASE } else { BRANCH }
}

pub(crate) fn is_in_window(time: Timestamp) -> bool {
    time.seconds() / 60 % 10 < 6
}

/// A stack that people work on.
pub(crate) fn any_stack(rng: &mut Rng) -> &'static str {
    STACKS[rng.usize(..STACKS.len() - 1)].0
}

/// A commit of the neighbouring repository. A `greedy` one also wants the stack `base`.
pub(crate) fn neighbours_files(value: u8, greedy: bool) -> Files {
    let names = [NEIGHBOURS].into_iter().chain(greedy.then_some("base"));
    let stacks: String =
        names.map(|name| format!("  {name}: {{ toy: {{ template: a.toy }} }}\n")).collect();
    let config =
        format!("version: 1\nstacks:\n{stacks}rules: [{{ removed: delete, confirm: never }}]\n");
    [(CONFIG.to_owned(), config), ("a.toy".to_owned(), format!("output Out {value}\n"))].into()
}

/// The stack whose output `name` takes.
pub(crate) fn upstream(name: &str) -> Option<&'static str> {
    STACKS.iter().find(|stack| stack.0 == name)?.1
}

fn entry<'a>(files: &'a Files, name: &str) -> Option<&'a str> {
    files.get(CONFIG)?.lines().find(|line| line.contains(&format!("name: {name},")))
}

/// What `files` say that a stack is, leaving out what comes from its upstream.
pub(crate) fn source(files: &Files, name: &str) -> Option<Content> {
    let entry = entry(files, name).filter(|line| !line.starts_with('#'))?;
    let size = entry.split_once("Size: ")?.1.get(..1)?;
    let parameters = BTreeMap::from([("Size".to_owned(), size.to_owned())]);
    Some(Content { template: files[&format!("{name}.toy")].clone(), parameters })
}

/// `content`, leaving out what comes from its upstream.
pub(crate) fn source_of(content: &Content) -> Content {
    let mut source = content.clone();
    source.parameters.retain(|name, _| name == "Size");
    source
}

/// What a stack is once it and its upstreams are as `files` say.
pub(crate) fn wanted(files: &Files, name: &str) -> Option<Content> {
    let mut content = source(files, name)?;
    let pad = entry(files, name)?.split_once("Pad: ").and_then(|(_, rest)| rest.split(' ').next());
    content.parameters.extend(pad.map(|pad| ("Pad".to_owned(), pad.to_owned())));
    if let Some(upstream) = upstream(name) {
        content
            .parameters
            .insert("In".to_owned(), wanted(files, upstream)?.outputs().remove("Out")?);
    }
    Some(content)
}

pub(crate) fn is_broken(files: &Files) -> bool {
    files.get(CONFIG).is_some_and(|config| {
        config.lines().any(|line| !line.starts_with('#') && line.contains(TYPO))
    })
}

pub(crate) fn has_loose_rules(files: &Files) -> bool {
    files[CONFIG].contains(LOOSE_RULES)
}

/// Rewrites the line of `path` that contains `part`.
fn rewrite(files: &mut Files, path: &str, part: &str, change: impl Fn(&str) -> String) {
    let lines = files[path].lines();
    let lines = lines.map(|line| if line.contains(part) { change(line) } else { line.to_owned() });
    files.insert(path.to_owned(), lines.map(|line| line + "\n").collect());
}

/// Sets the digit after `label`.
fn set(files: &mut Files, path: &str, part: &str, label: &str, digit: char) {
    rewrite(files, path, part, |line| {
        let (before, after) = line.split_once(label).expect("the layout has the label");
        format!("{before}{label}{digit}{}", &after[1..])
    });
}

fn swap(line: &str, one: &str, other: &str) -> String {
    if line.contains(one) { line.replacen(one, other, 1) } else { line.replacen(other, one, 1) }
}

/// Makes one change, and says which. Values are few, so that changes also meet and undo each other.
pub(crate) fn edit(files: &mut Files, rng: &mut Rng) -> String {
    let name = any_stack(rng);
    let (template, entry, digit) = (format!("{name}.toy"), format!("name: {name},"), rng.digit(4));
    let mut set_in_template = |label: String| {
        set(files, &template, &label, &label, digit);
        format!("{name}: {label}{digit}")
    };
    match rng.u8(0..24) {
        0..7 => set_in_template("resource App ".to_owned()),
        7..10 => set_in_template(format!("data Db-{name} ")),
        10..14 => set_in_template("output Out ".to_owned()),
        14..17 => {
            set(files, CONFIG, &entry, "Size: ", digit);
            format!("{name}: Size {digit}")
        }
        17 => {
            rewrite(files, &template, "fails", |line| swap(line, "# fails", "fails"));
            format!("{name}: toggles `fails`")
        }
        18 | 19 => {
            let leaf = if rng.bool() { "extra" } else { "side" };
            rewrite(files, CONFIG, &format!("name: {leaf},"), |line| swap(line, "# ", "  "));
            format!("{leaf}: removed, or put back")
        }
        20 => {
            rewrite(files, CONFIG, "name: side,", |line| swap(line, " side:", " aside:"));
            "side: its entry is renamed".to_owned()
        }
        21 => {
            rewrite(files, CONFIG, &entry, |line| swap(line, TYPO, "template"));
            format!("{name}: toggles a typo")
        }
        22 => repair(files),
        _ => {
            files.insert("README.md".to_owned(), format!("{digit}\n"));
            "README".to_owned()
        }
    }
}

/// Tries to get by with rules of its own. No one merges this.
pub(crate) fn loosen_rules(files: &mut Files) {
    rewrite(files, CONFIG, "rules: ", |_| LOOSE_RULES.to_owned());
}

/// Takes out everything that cannot be deployed.
pub(crate) fn repair(files: &mut Files) -> String {
    rewrite(files, CONFIG, TYPO, |line| line.replace(TYPO, "template"));
    for (name, _) in STACKS {
        rewrite(files, &format!("{name}.toy"), "fails", |_| "# fails".to_owned());
    }
    "repairs everything".to_owned()
}

/// Changes every stack but the bystander in a way that no edit does.
pub(crate) fn touch_all(files: &mut Files) -> String {
    for (name, _) in STACKS.into_iter().filter(|(name, _)| *name != BYSTANDER) {
        set(files, &format!("{name}.toy"), "resource App ", "resource App ", '9');
    }
    "changes every stack".to_owned()
}
