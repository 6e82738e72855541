//! The pure half: reads an entry and its project file.

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model, path};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::shape::{Kind, Shape, key};
use stackhook_domain::yaml::{self, Node};
use stackhook_order::{COMMON_KEYS, Common, Spec};
use stackhook_stateful::{Input, Inputs, Sources, identifier, optional, required_dir, sanitised};

use crate::{KEY, Settings};

const BLOCK: Shape = Shape::new(
    "`pulumi`",
    &[
        key(
            "backend",
            Kind::Text,
            "The address of your own backend. Default: that of `Pulumi.yaml`, or managed state.",
        ),
        key("config", Kind::VALUES, "Values that win over `Pulumi.STACK.yaml`."),
        key("dir", Kind::Text, "The folder that has `Pulumi.yaml`.").required(),
        key("files", Kind::TEXTS, "More files and folders that the program reads."),
        key("install", Kind::Boolean, "Whether `pulumi install` runs first. Default: `true`."),
        key("name", Kind::Text, "Takes the project's place in the physical name."),
        key("stack", Kind::Text, "`NAME` or `ORGANIZATION/NAME`. Default: the target's name."),
        key("update_plan", Kind::Boolean, "Whether `up` is bound to its preview. Default: `true`."),
    ],
)
.sharing(COMMON_KEYS);

/// The pure half of the Pulumi engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct PulumiModel;

impl Model for PulumiModel {
    fn key(&self) -> &'static str {
        KEY
    }

    fn block(&self) -> Kind {
        Kind::Shape(&BLOCK)
    }

    fn runs_as_job(&self) -> bool {
        true
    }

    fn inspect(&self, entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        let block = entry.block;
        let common = Common::read(entry, &BLOCK)?;
        let (dir, folder) = required_dir(entry, KEY, "Give the folder that has `Pulumi.yaml`.")?;
        let mut sources = Sources::default();
        let listing = sources.folder(files, &folder, &dir.location)?;
        if let Some(node) = block.setting("files") {
            sources.extra(files, entry.folder, node)?;
        }
        let found = ["yaml", "yml"]
            .into_iter()
            .find_map(|ending| Some((ending, listing.get(&format!("Pulumi.{ending}"))?)));
        let (ending, file) = found.ok_or_else(|| {
            let wanted = quoted(&path::child(&folder, "Pulumi.yaml"));
            dir.error(format!("{wanted} is not in the repository"))
        })?;
        let project = files.parsed(file, &dir.location, |bytes| {
            Ok(Project::read(&yaml::parse_tolerant(&file.path, bytes)?.0)?)
        })?;

        let (organization, stack) =
            optional(block, "stack", stack)?.unwrap_or((None, sanitised(entry.id.target())));
        let settings = Settings {
            project: project.name.clone(),
            organization,
            config_file: path::child(&project.config_folder, &format!("Pulumi.{stack}.{ending}")),
            stack: format!("{stack}{}", entry.suffix),
            config: optional(block, "config", config)?.unwrap_or_default(),
            backend: backend(block, &project)?,
            install: optional(block, "install", Node::boolean)?.unwrap_or(true),
            update_plan: optional(block, "update_plan", Node::boolean)?.unwrap_or(true),
            sources,
        };
        let name = optional(block, "name", identifier)?.unwrap_or_else(|| project.name.clone());
        let in_backend = settings.backend.iter().flat_map(Expr::references).cloned();
        let references = settings.config.values().flat_map(Input::references).chain(in_backend);
        let spec = Spec::new(common, &folder, &settings, references);
        Ok(spec.inspection(format!("{name}/{}", settings.stack)))
    }
}

/// What stackhook needs of `Pulumi.yaml`.
struct Project {
    name: String,
    config_folder: String,
    backend: Option<Node>,
}

impl Project {
    fn read(document: &Node) -> Result<Self, Problem> {
        let name =
            document.get("name").ok_or_else(|| document.error("the project has no `name`"))?;
        if !is_name(name.text()?) {
            let problem = name.error(format!("{} cannot name a project", quoted(name.text()?)));
            return Err(problem.with_help("Use letters, digits, `.`, `_` and `-`."));
        }
        let config_folder = document.get("stackConfigDir").and_then(Node::as_str);
        Ok(Self {
            name: name.text()?.to_owned(),
            config_folder: config_folder.unwrap_or_default().to_owned(),
            backend: document.get("backend").and_then(|backend| backend.get("url")).cloned(),
        })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && sanitised(text) == text
}

fn stack(node: &Node<Expr>) -> Result<(Option<String>, String), Problem> {
    let text = node.text()?;
    let (organization, name) = text.split_once('/').map_or((None, text), |(a, b)| (Some(a), b));
    if organization.is_none_or(is_name) && is_name(name) {
        return Ok((organization.map(str::to_owned), name.to_owned()));
    }
    let help = "Write `NAME` or `ORGANIZATION/NAME`, in letters, digits, `.`, `_` and `-`.";
    Err(node.error(format!("{} cannot name a stack", quoted(text))).with_help(help))
}

fn config(node: &Node<Expr>) -> Result<Inputs, Problem> {
    let mut inputs = Inputs::new();
    for pair in node.pairs()? {
        if pair.key.is_empty() || pair.key.contains(['=', '"', '\'']) {
            return Err(pair.location.error(format!("{} cannot be a key", quoted(&pair.key))));
        }
        inputs.insert(pair.key.to_string(), Input::read(&pair.value));
    }
    Ok(inputs)
}

/// The user's own backend. A variable that hints at one is not passed over in silence.
fn backend(block: &Node<Expr>, project: &Project) -> Result<Option<Expr>, Problem> {
    let variable = |name| ["env", "apply_env"].iter().find_map(|key| block.get(key)?.get(name));
    if let Some(node) = variable("PULUMI_BACKEND_URL") {
        let problem = node.error("`PULUMI_BACKEND_URL` cannot be set here");
        return Err(problem.with_help("Use the key `backend`."));
    }
    let (url, at) = match (block.setting("backend"), &project.backend) {
        (Some(node), _) => (node.scalar()?.clone(), &node.location),
        (None, Some(node)) => (Expr::literal(node.text()?), &node.location),
        (None, None) => {
            return variable("PULUMI_ACCESS_TOKEN").map_or(Ok(None), |token| {
                let problem = token.error("there is a token for Pulumi Cloud, and no `backend`");
                Err(problem.with_help("Add `backend: https://api.pulumi.com`."))
            });
        }
    };
    if url.to_string().starts_with("file:") {
        return Err(at
            .error("a local state would be lost when its job ends")
            .with_help("Remove this, and move the state in with `stackhook state push`."));
    }
    Ok(Some(url))
}
