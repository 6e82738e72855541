//! The pure half: reads an entry, its root module and the local modules that it calls.

mod backend;
mod inputs;
mod module;
mod outline;
mod survey;
#[cfg(test)]
mod tests;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, Inspection, Model, RootModule};
use stackhook_domain::problem::Problems;
use stackhook_domain::shape::{Kind, Shape, key};
use stackhook_domain::yaml::Node;
use stackhook_order::{COMMON_KEYS, Common, Spec};
use stackhook_stateful::{Input, identifier, optional, required_dir};

pub use self::survey::Survey;
use crate::{DEFAULT_WORKSPACE, Distribution, KEY, Settings};

const BLOCK: Shape = Shape::new(
    "`terraform`",
    &[
        key(
            "backend_config",
            Kind::NAMED_TEXTS,
            "What completes the `backend` block. It takes no secret.",
        ),
        key("dir", Kind::Text, "The root module's folder.").required(),
        key("files", Kind::TEXTS, "More files and folders that the code reads."),
        key(
            "name",
            Kind::Text,
            "The physical name. Default: made from the state's place, or the stack's name.",
        ),
        key("tool", Kind::Choice(&TOOLS), "The program that runs. Default: `terraform`."),
        key("var_files", Kind::TEXTS, "`.tfvars` files. A later one wins."),
        key("vars", Kind::VALUES, "Values for declared variables. They win over every file."),
        key("workspace", Kind::Text, "The workspace. Default: `default`."),
    ],
)
.sharing(COMMON_KEYS);

const TOOLS: [(&str, Distribution); 2] =
    [("terraform", Distribution::Terraform), ("opentofu", Distribution::OpenTofu)];

/// The pure half of the Terraform engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct TerraformModel;

impl Model for TerraformModel {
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
        let (dir, folder) =
            required_dir(entry, KEY, "Give the root module's folder, from this file.")?;
        let mut settings = Settings {
            tool: optional(block, "tool", |node| node.choice(&TOOLS))?.unwrap_or_default(),
            backend_config: optional(block, "backend_config", backend::config)?.unwrap_or_default(),
            ..Settings::default()
        };
        let workspace = optional(block, "workspace", identifier)?;
        let workspace = workspace.as_deref().unwrap_or(DEFAULT_WORKSPACE);
        settings.workspace = format!("{workspace}{}", entry.suffix);

        let mut problems = Problems::default();
        let sources = &mut settings.sources;
        for node in optional(block, "var_files", Node::items)?.unwrap_or_default() {
            settings.var_files.extend(problems.take(sources.file(files, entry.folder, node)));
        }
        if let Some(node) = block.setting("files") {
            problems.take(sources.extra(files, entry.folder, node));
        }
        let root = module::gather(files, sources, settings.tool, &folder, &dir.location);
        let root = problems.take(root);
        let name = root.as_ref().and_then(|root| {
            problems.take(inputs::read(block, root, &mut settings));
            problems.take(backend::name(entry, root, &settings.backend_config))
        });
        problems.finish()?;
        let (root, name) = root.zip(name).ok_or_else(Vec::new)?;

        settings.declared = root.outline.declared;
        let public = root.outline.outputs.into_iter().filter(|(_, sensitive)| !sensitive);
        settings.outputs = public.map(|(name, _)| name).collect();
        let in_backend = settings.backend_config.values().flat_map(Expr::references).cloned();
        let references = settings.vars.values().flat_map(Input::references).chain(in_backend);
        let name = match (name, workspace) {
            (name, DEFAULT_WORKSPACE) => format!("{name}{}", entry.suffix),
            (name, _) => format!("{name}/{}", settings.workspace),
        };
        let inspection = Spec::new(common, &folder, &settings, references).inspection(name);
        Ok(Inspection {
            outputs: root.is_whole.then_some(settings.outputs),
            warnings: root.warnings,
            root_module: Some(RootModule { dir: folder, workspace: workspace.to_owned() }),
            ..inspection
        })
    }
}
