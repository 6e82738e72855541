//! These enter where dispatch does: with a commit's files, none of them loaded.

mod checks;
mod corpus;
mod graph;
mod inheritance;
mod jinja;
mod packaging;
mod parameter_files;
mod properties;
mod settings;
mod stack_input;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use stackhook_domain::ids::Sha;
use stackhook_domain::model::{Cache, Model};
use stackhook_domain::problem::Problem;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::workspace::{Home, Instance, Resolver, Unresolved, Workspace};

use super::{CloudFormationModel, Destination, Inheritance, Package, Spec, package};

const QUEUE: &str = "Resources:\n  Queue: {Type: AWS::SQS::Queue}\n";

#[derive(Clone, Default)]
struct Repo {
    tree: Tree,
    blobs: BTreeMap<Sha, Arc<[u8]>>,
}

impl Repo {
    /// One stack, `app`, made of `template` at `app.yaml` and of the further `keys`.
    fn of(template: &str, keys: &str) -> Self {
        Self::entry(&format!("template: app.yaml\n{keys}")).with("app.yaml", template)
    }

    /// One stack, `app`, with these keys.
    fn entry(keys: &str) -> Self {
        let keys: String = keys.lines().map(|line| format!("      {line}\n")).collect();
        Self::config(&format!("  app:\n    cloudformation:\n{keys}"))
    }

    fn config(stacks: &str) -> Self {
        Self::default().with("stackhook.yaml", format!("version: 1\nstacks:\n{stacks}"))
    }

    fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.with_mode(path, Mode::Plain, content)
    }

    fn with_mode(mut self, path: &str, mode: Mode, content: impl AsRef<[u8]>) -> Self {
        let hash = blob_hash(content.as_ref());
        self.blobs.insert(hash.clone(), content.as_ref().into());
        self.tree.insert(path, File { mode, hash });
        self
    }

    fn resolve(&self) -> Result<Workspace, Vec<Problem>> {
        self.resolve_by(|resolver| resolver.resolve(&self.tree))
    }

    fn resolve_by(
        &self,
        resolve: impl Fn(Resolver<'_>) -> Result<Workspace, Unresolved>,
    ) -> Result<Workspace, Vec<Problem>> {
        let models: [Box<dyn Model>; 1] = [Box::new(CloudFormationModel)];
        let home = Home { account: "111111111111".into(), region: "eu-west-1".into() };
        let cache = Cache::default();
        loop {
            match resolve(Resolver { models: &models, home: &home, cache: &cache }) {
                Ok(workspace) => return Ok(workspace),
                Err(Unresolved::Invalid(problems)) => return Err(problems),
                Err(Unresolved::NoConfig) => panic!("no config"),
                Err(Unresolved::Missing(blobs)) => {
                    for (path, hash) in blobs {
                        assert!(cache.get(&hash).is_none(), "{path} is asked for again");
                        cache.insert(hash.clone(), self.blobs[&hash].clone());
                    }
                }
            }
        }
    }

    #[track_caller]
    fn instance(&self) -> Instance {
        self.resolve().unwrap().instances()[0].clone()
    }

    #[track_caller]
    fn spec(&self) -> Spec {
        Spec::decode(&self.instance().spec).unwrap()
    }

    /// The parameters as `A=1;B=2`.
    #[track_caller]
    fn parameters(&self) -> String {
        let pairs = self.spec().parameters.into_iter();
        pairs.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(";")
    }

    /// There must be one error, with `wanted` in it.
    #[track_caller]
    fn refused(&self, wanted: &str) {
        let Err(problems) = self.resolve() else { panic!("accepted, but wanted: {wanted}") };
        let errors: Vec<_> =
            problems.iter().filter(|it| it.is_error()).map(Problem::to_string).collect();
        assert!(matches!(&errors[..], [only] if only.contains(wanted)), "{errors:#?}\n{wanted}");
    }

    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        self.resolve().unwrap().all_warnings().iter().map(Problem::to_string).collect()
    }

    #[track_caller]
    fn package(&self) -> Package {
        self.package_to(&destination("apply/", &BTreeSet::new()))
    }

    /// As a worker does it: from the stored spec and the kept files alone.
    #[track_caller]
    fn package_to(&self, to: &Destination<'_>) -> Package {
        let (instance, spec) = (self.instance(), self.spec());
        let load = |path: &String| (path.clone(), self.blobs[&instance.files[path].hash].clone());
        package(&spec, &instance.files, &spec.documents.iter().map(load).collect(), to).unwrap()
    }
}

fn destination<'a>(prefix: &'a str, reuse: &'a BTreeSet<String>) -> Destination<'a> {
    static NOTHING: LazyLock<Inheritance> = LazyLock::new(Inheritance::default);
    Destination { bucket: "store", prefix, region: "eu-west-1", reuse, inheritance: &NOTHING }
}

/// A template with these lines under `Parameters`.
fn declaring(parameters: &str) -> String {
    let lines: String = parameters.lines().map(|line| format!("  {line}\n")).collect();
    format!("Parameters:\n{lines}{QUEUE}")
}

/// A template that nests `path` as `Child`, with further `properties`.
fn nesting(path: &str, properties: &str) -> String {
    format!(
        "Resources:\n  Child:\n    Type: AWS::CloudFormation::Stack\n    \
         Properties: {{TemplateURL: {path}, {properties}}}\n"
    )
}
