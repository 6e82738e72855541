//! Makes objects of the sources, with kustomize or Helm where they need it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::{Reference, Supplied};
use stackhook_kubernetes::UNKNOWN;
use stackhook_kubernetes::document::{self, Render};
use stackhook_kubernetes::object::Object;
use stackhook_kubernetes::spec::{Source, Spec};

use super::api::Api;
use super::helm::Helm;
use crate::context::Context;
use crate::program::{Program, Release};
use crate::tool::{Doing, Error, Result};

const KUSTOMIZE: Program<'static> = Program {
    name: "kustomize",
    version_args: &["version"],
    fallback: Some("5.8.1"),
    release: |version, architecture| {
        let releases = "https://github.com/kubernetes-sigs/kustomize/releases/download";
        let folder = format!("{releases}/kustomize%2Fv{version}");
        Release {
            archive: format!("{folder}/kustomize_v{version}_linux_{architecture}.tar.gz"),
            checksums: format!("{folder}/checksums.txt"),
            path: "kustomize".to_owned(),
        }
    },
};

/// The sources' objects.
#[derive(Default)]
pub(super) struct Rendered {
    pub(super) objects: Vec<Object>,
    /// For a chart, a second rendering, which shows the values that are random.
    pub(super) again: Vec<Object>,
    /// Whether some hold a stand-in for a value.
    pub(super) is_tentative: bool,
    pub(super) warnings: Vec<String>,
}

/// What makes the documents.
enum Maker<'a> {
    Files(&'a [String]),
    Kustomize(PathBuf, &'a str),
    Helm(Helm<'a>),
}

/// The sources, ready to be rendered with any values.
pub(super) struct Sources<'a> {
    cx: &'a Context,
    spec: &'a Spec,
    maker: Maker<'a>,
    /// The files that have references, as they were committed.
    originals: BTreeMap<&'a str, Vec<u8>>,
}

impl<'a> Sources<'a> {
    /// Finds the tool, and fetches charts.
    pub(super) async fn open(cx: &'a Context, spec: &'a Spec, api: Option<&Api>) -> Result<Self> {
        for (link, target) in &spec.links {
            let link = cx.root().join(link);
            link.parent().map(fs::create_dir_all).transpose().doing("follow a symbolic link")?;
            fs::copy(cx.root().join(target), link).doing("follow a symbolic link")?;
        }
        let originals = spec.substitutions.keys().map(|path| Ok((path.as_str(), read(cx, path)?)));
        let originals = originals.collect::<Result<_>>()?;
        let maker = match &spec.source {
            Source::Manifests(files) | Source::Policy { files, .. } => Maker::Files(files),
            Source::Kustomization(folder) => Maker::Kustomize(cx.program(KUSTOMIZE).await?, folder),
            Source::Helm { chart, value_files, values } => {
                Maker::Helm(Helm::open(cx, spec, chart, (value_files, values), api).await?)
            }
        };
        Ok(Self { cx, spec, maker, originals })
    }

    /// The objects. In a plan, what uses an output that may change is marked as unknown.
    pub(super) async fn render(&self) -> Result<Rendered> {
        let is_tentative = self.uses(|value| !matches!(value, Some(Supplied::Known(_))));
        let mut rendered = Rendered { is_tentative, ..Rendered::default() };
        rendered.objects = self.objects(true).await?;
        if matches!(self.maker, Maker::Helm(_)) {
            rendered.again = self.objects(true).await?;
        }
        if self.uses(|value| matches!(value, Some(Supplied::MayChange(_)))) {
            // A tool may refuse the stand-in. Then today's values are all that can be shown.
            let marked = self.objects(false).await.unwrap_or_default();
            let mut marked: BTreeMap<_, _> =
                marked.into_iter().map(|it| (it.key.clone(), it)).collect();
            for (index, object) in rendered.objects.iter_mut().enumerate() {
                let Some(marked) = marked.remove(&object.key) else {
                    let key = &object.key;
                    rendered
                        .warnings
                        .push(format!("{key} may change with the outputs that it uses."));
                    continue;
                };
                let is_steady = rendered.again.get(index).is_none_or(|again| again == object);
                if is_steady {
                    *object = marked;
                    rendered.again.get_mut(index).into_iter().for_each(|it| it.clone_from(object));
                }
            }
        }
        Ok(rendered)
    }

    /// Whether a value that the sources use does not exist yet.
    pub(super) fn lacks_values(&self) -> bool {
        self.uses(|value| matches!(value, None | Some(Supplied::Unknown)))
    }

    fn uses(&self, test: impl Fn(Option<&Supplied>) -> bool) -> bool {
        self.spec.references().into_iter().any(|it| test(self.cx.order().values.0.get(it)))
    }

    async fn objects(&self, todays: bool) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for (origin, document) in self.documents(todays).await? {
            let found = Object::all_in(document);
            objects.extend(found.map_err(|cause| Error::Failed(format!("In {origin}, {cause}.")))?);
        }
        if objects.is_empty() {
            return Err(Error::failed(
                "The sources give no object. To remove all objects, remove the stack.",
            ));
        }
        // A review environment's namespace is its own, and goes with it.
        let Spec { namespace, copy_of, .. } = self.spec;
        let names = [Some(namespace), copy_of.as_ref()];
        let is_home = |it: &Object| it.key.is_namespace() && names.contains(&Some(&it.key.name));
        if copy_of.is_some() && !objects.iter().any(is_home) {
            objects.push(Object::namespace(namespace));
        }
        Ok(objects)
    }

    /// Each document, and where it is from. `todays` takes an output that may change as it is now.
    pub(super) async fn documents(&self, todays: bool) -> Result<Vec<(&str, Json)>> {
        let cx = self.cx;
        let value = |reference: &Reference| match cx.order().values.0.get(reference) {
            Some(Supplied::Known(text)) => Ok(text.as_str()),
            Some(Supplied::MayChange(text)) if todays => Ok(text.as_str()),
            _ => Ok::<_, ()>(UNKNOWN),
        };
        let render = |expr: &Expr| expr.render(value).unwrap_or_default();
        let (origin, printed) = match &self.maker {
            Maker::Files(files) => {
                let mut all = Vec::new();
                for path in *files {
                    let documents = self.parse(path, &read(cx, path)?, &render)?;
                    all.extend(documents.into_iter().map(|document| (path.as_str(), document)));
                }
                return Ok(all);
            }
            Maker::Kustomize(program, folder) => {
                self.fill_files(&render)?;
                let build = cx.command(program).arg("build").arg(Path::new(".").join(folder));
                ("kustomize's output", build.dir(cx.root()).capture().await?.success()?.stdout)
            }
            Maker::Helm(helm) => {
                self.fill_files(&render)?;
                ("Helm's output", helm.template(&render).await?)
            }
        };
        let documents = document::read(origin, &printed, None, &render);
        let documents = documents.map_err(|problem| Error::Failed(problem.to_string()))?;
        Ok(documents.into_iter().map(|document| (origin, document)).collect())
    }

    fn parse(&self, path: &str, bytes: &[u8], render: Render<'_>) -> Result<Vec<Json>> {
        document::read(path, bytes, self.spec.substitutions.get(path), render)
            .map_err(|problem| Error::Failed(problem.to_string()))
    }

    /// Rewrites the files that have references, for a tool to read. JSON is YAML, and keeps any
    /// value a value.
    fn fill_files(&self, render: Render<'_>) -> Result<()> {
        for (path, bytes) in &self.originals {
            let documents = self.parse(path, bytes, render)?;
            let texts: Vec<String> = documents.iter().map(|it| format!("{it:#}\n")).collect();
            fs::write(self.cx.root().join(path), texts.join("---\n"))
                .doing(&format!("write {path}"))?;
        }
        Ok(())
    }
}

fn read(cx: &Context, path: &str) -> Result<Vec<u8>> {
    fs::read(cx.root().join(path)).doing(&format!("read {path}"))
}
