//! A stack's `build`: commands that make files before the engine reads them.
//!
//! Nothing is built while a commit is read. So the engine's pure half first reads as much as it
//! can, and what it was told is kept. A worker runs the build, and has it read the entry again.

mod script;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::script::{Recorder, Script};
use crate::expr::Expr;
use crate::ids::{Identity, InstanceId};
use crate::model::{Checked, Entry, Files, Inspection, Model, Wish, job, path};
use crate::problem::{Location, Problem, Problems, quoted};
use crate::reference::Reference;
use crate::shape::{Kind, Shape, key};
use crate::yaml::Node;

pub(crate) const BUILD: Shape = Shape::new(
    "`build`",
    &[
        key(
            "env",
            Kind::NAMED_TEXTS,
            "Variables for the commands: text and `secrets.*` references.",
        ),
        key("image", Kind::Text, "The container image that they run in."),
        key("outputs", Kind::TEXTS, "The files and folders that they make.").required(),
        key("run", Kind::TEXTS, "Shell commands. They get the files that `watch` names.")
            .required(),
    ],
);

const VERSION: u64 = 1;

/// What a build does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// The container image. `None` is the project's.
    pub image: Option<String>,
    /// Shell commands.
    pub run: Vec<String>,
    /// Their variables, in which only secrets are looked up.
    pub env: BTreeMap<String, Expr>,
    /// Where they run, from the repository's root.
    pub folder: String,
    /// The files that they get, by path.
    pub inputs: BTreeSet<String>,
    /// The files and folders that they make, by path.
    pub outputs: Vec<String>,
    /// The target's `network`.
    pub network: Option<String>,
}

/// What an instance with a `build` has in place of its engine's spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// What the build does.
    pub recipe: Recipe,
    script: Script,
}

impl Build {
    /// The build in an instance's spec, if it has one.
    pub fn of(spec: &Value) -> Option<Result<Self, String>> {
        let stored = spec.get("unbuilt")?;
        Some(match stored.get("version").and_then(Value::as_u64) {
            Some(VERSION) => Self::deserialize(stored)
                .map_err(|error| format!("The stack's stored `build` cannot be read: {error}")),
            _ => Err("A newer stackhook has stored the stack's `build`. Upgrade stackhook.".into()),
        })
    }

    /// Has `model` read the instance from `files`, which now have the build's outputs.
    pub fn inspect(
        &self,
        model: &dyn Model,
        id: &InstanceId,
        identity: &Identity,
        files: &mut Files<'_>,
    ) -> Checked<Inspection> {
        let (script, block) = (&self.script, self.script.block());
        let (account, region) = (identity.account(), identity.region());
        let (suffix, site, folder) = (&*script.suffix, &script.site, &*self.recipe.folder);
        let entry =
            Entry { block: &block, id, account, region, suffix, site, folder, expander: script };
        let inspection = model.inspect(&entry, files)?;
        if inspection.name != identity.name() {
            let problem = block.error("the build's outputs change the stack's physical name");
            return Err(problem.with_help("Set the name in a file that is committed.").into());
        }
        Ok(inspection)
    }
}

impl Recipe {
    /// Reads the key `build`. `inputs` are the files that `watch` names.
    pub(super) fn read(
        node: &Node<Expr>,
        folder: &str,
        inputs: BTreeSet<String>,
        network: Option<String>,
    ) -> Checked<Self> {
        node.pairs()?;
        let mut problems = Problems::default();
        problems.add(BUILD.unknown_keys(node));
        let given = |key| node.get(key).filter(|value| !value.is_null());
        for key in ["run", "outputs"] {
            if given(key).is_none_or(|value| value.as_list().is_some_and(<[_]>::is_empty)) {
                let help = "Write `build: { run: COMMAND, outputs: [PATH] }`.";
                problems.add(node.error(format!("`build` needs `{key}`")).with_help(help));
            }
        }
        let recipe = Self {
            image: given("image").and_then(|node| problems.take(job::image(node))),
            run: given("run").and_then(|it| problems.take(job::commands(it))).unwrap_or_default(),
            env: given("env").and_then(|it| problems.take(variables(it))).unwrap_or_default(),
            outputs: (given("outputs").and_then(|it| problems.take(outputs(it, folder))))
                .unwrap_or_default(),
            folder: folder.to_owned(),
            inputs,
            network,
        };
        problems.or(recipe)
    }

    /// Whether `file` is one of the outputs, or in one.
    pub fn makes(&self, file: &str) -> bool {
        self.outputs.iter().any(|output| path::is_within(file, output))
    }

    /// The secrets in `env`.
    pub fn secrets(&self) -> impl Iterator<Item = &Reference> {
        self.env.values().flat_map(Expr::references)
    }

    /// What `model` can tell of `entry` before the build.
    pub(super) fn rehearse(
        self,
        model: &dyn Model,
        entry: &Entry<'_>,
        at: &Location,
        files: &mut Files<'_>,
    ) -> Checked<Inspection> {
        let recorder = Recorder { inner: entry.expander, script: RefCell::new(Script::of(entry)) };
        files.expect_outputs(self.outputs.clone());
        let inspected = model.inspect(&Entry { expander: &recorder, ..*entry }, files);
        let wish = files.expect_outputs(Vec::new());
        let script = recorder.script.into_inner();
        let mut inspection = match (inspected, wish) {
            (Ok(inspection), _) => inspection,
            (Err(problems), _) if !files.missing().is_empty() => return Err(problems),
            (Err(problems), None) => return Err(problems),
            // An engine may object to a folder only because the build has yet to add to it.
            (Err(problems), Some(Wish::Output)) if !problems.is_empty() => return Err(problems),
            (Err(problems), Some(_)) => match model.name(entry) {
                Some(name) => unread(name?, &script, model.runs_as_job()),
                None if problems.is_empty() => return Err(unreadable(model, at).into()),
                None => return Err(problems),
            },
        };
        inspection.references.extend(self.secrets().cloned());
        inspection.exposed.extend(self.secrets().cloned());
        files.keep_all();
        let mut stored = json!(Build { recipe: self, script });
        stored.as_object_mut().map(|fields| fields.insert("version".into(), VERSION.into()));
        Ok(Inspection { spec: json!({ "unbuilt": stored }), ..inspection })
    }
}

/// An instance of which only the name and the references are known.
fn unread(name: String, script: &Script, runs_as_job: bool) -> Inspection {
    let exposed = if runs_as_job { script.exposed() } else { BTreeSet::new() };
    Inspection { name, references: script.references(), exposed, ..Inspection::default() }
}

fn unreadable(model: &dyn Model, at: &Location) -> Problem {
    at.error(format!("`{}` reads a file that only the build makes", model.key())).with_help(
        "This engine takes its physical name from its files. Commit those that it reads.",
    )
}

fn variables(node: &Node<Expr>) -> Result<BTreeMap<String, Expr>, Problem> {
    let variables = job::variables(node)?;
    let other = variables.values().flat_map(Expr::references).find(|it| !it.is_secret()).cloned();
    match other {
        Some(other) => Err(node.error(format!("a build cannot use `{other}`")).with_help(
            "It runs once, before anything is deployed. Give the value to the engine instead.",
        )),
        None => Ok(variables),
    }
}

fn outputs(node: &Node<Expr>, folder: &str) -> Result<Vec<String>, Problem> {
    let output = |item: &Node<Expr>| {
        let text = item.text()?;
        match path::join(folder, text) {
            _ if text.contains(['*', '?', '\\']) => Err(item
                .error(format!("the output {} is not a plain path", quoted(text)))
                .with_help("Name a file or a folder, with `/` between folders.")),
            Some(path) if !path.is_empty() => Ok(path),
            _ => Err(item
                .error(format!("the output {} is not inside the repository", quoted(text)))
                .with_help("Name a file or a folder, such as `dist/`.")),
        }
    };
    node.items()?.iter().map(output).collect()
}
