//! Tells Lambda code that needs a build from code that runs as it is.

use std::collections::BTreeMap;

use stackhook_domain::model::{Checked, FileRef, Files};
use stackhook_domain::problem::{Location, listed, quoted};
use stackhook_domain::yaml::{self, Node, Pair};

use super::bundle::{Bundle, Part};
use super::findings::Findings;
use super::package::sites::{self, Kind};

/// What Lambda's Python runtimes come with.
const PYTHON_PROVIDED: [&str; 7] =
    ["boto3", "botocore", "jmespath", "python_dateutil", "s3transfer", "six", "urllib3"];

/// Where bundlers put what they made.
const BUNDLE_FOLDERS: [&str; 3] = ["build/", "dist/", "out/"];

/// How many of a manifest's packages are looked for, to tell whether they were installed.
const MAX_PACKAGES: usize = 20;

const HELP: &str = "Give the stack a `build` that makes it, or commit the built code. If it runs \
                    as it is, give the resource `Metadata: {SkipBuild: true}`.";

/// Refuses the functions and layers of `bundle` that would be deployed broken.
pub(super) fn check(bundle: &Bundle, files: &mut Files<'_>, findings: &mut Findings) {
    for (site, part) in bundle.parts().filter(|(site, _)| site.kind == Kind::Code) {
        let (Part::Zip { path, members }, Some(owner)) = (part, &site.owner) else { continue };
        let code = Code { root: &bundle.document.root, owner, members, at: &site.at };
        if let Some(Some(reason)) = findings.take(code.reason_to_build(files)) {
            let (name, path) =
                (quoted(&owner.key), quoted(if path.is_empty() { "." } else { path }));
            let message = format!("the code of {name} in {path} needs a build first: {reason}");
            findings.add(site.at.error(message).with_help(HELP));
        }
    }
}

struct Code<'a> {
    root: &'a Node,
    owner: &'a Pair,
    members: &'a BTreeMap<String, FileRef>,
    at: &'a Location,
}

/// The packages that a manifest lists, less those that the runtime has.
struct Packages(Vec<String>);

impl Code<'_> {
    fn reason_to_build(&self, files: &mut Files<'_>) -> Checked<Option<String>> {
        let metadata = |key| self.owner.value.get("Metadata")?.get(key);
        if metadata("SkipBuild").is_some_and(|skip| skip.boolean().unwrap_or(false)) {
            return Ok(None);
        }
        if let Some(method) = metadata("BuildMethod").and_then(Node::as_str)
            && !self.is_laid_out_layer(method)
        {
            return Ok(Some(format!("it has the `BuildMethod` {}", quoted(method))));
        }
        let runtime = self.property("Runtime").and_then(Node::as_str).unwrap_or_default();
        let handler = self.property("Handler").and_then(Node::as_str).unwrap_or_default();
        let has_layers = self.property("Layers").is_some();
        let module = handler.rsplit_once('.').map_or(handler, |(module, _)| module);
        let is_bundled = BUNDLE_FOLDERS.iter().any(|folder| module.starts_with(folder));
        Ok(match runtime.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
            "java" => self.uncompiled(&[".java", ".kt", ".scala"], &[".class", ".jar"]),
            "dotnet" | "dotnetcore" => self.uncompiled(&[".csproj", ".fsproj"], &[".dll"]),
            "go" if !self.members.contains_key(handler) => self.uncompiled(&[".go"], &[]),
            "provided" if !has_layers => self.uncompiled(&[".go", ".rs"], &["bootstrap"]),
            "nodejs" if self.has_only_typescript(module) => {
                Some("its handler is TypeScript".to_owned())
            }
            "nodejs" if !has_layers && !is_bundled => {
                self.uninstalled(files, "package.json", node_packages)?
            }
            "python" if !has_layers => self.uninstalled(files, "requirements.txt", pip_packages)?,
            "ruby" if !has_layers => self.uninstalled(files, "Gemfile", gems)?,
            _ => None,
        })
    }

    fn property(&self, name: &str) -> Option<&Node> {
        sites::property(self.root, &self.owner.value, name)
    }

    /// Whether a layer's files are already where the build by `method` would put them.
    fn is_laid_out_layer(&self, method: &str) -> bool {
        ["python", "nodejs", "ruby"].iter().any(|language| {
            let inside = format!("{language}/");
            method.starts_with(language)
                && self.members.keys().all(|name| name.starts_with(&inside))
        })
    }

    fn find(&self, endings: &[&str]) -> Option<&String> {
        self.members.keys().find(|name| endings.iter().any(|ending| name.ends_with(ending)))
    }

    fn uncompiled(&self, sources: &[&str], products: &[&str]) -> Option<String> {
        let source = self.find(sources).filter(|_| self.find(products).is_none())?;
        Some(format!("it has the source {} and nothing compiled", quoted(source)))
    }

    fn has_only_typescript(&self, module: &str) -> bool {
        let has = |ending: &&str| self.members.contains_key(&format!("{module}.{ending}"));
        let has_script = ["js", "mjs", "cjs"].iter().any(has);
        !has_script && (["ts", "mts"].iter().any(has) || self.members.contains_key("tsconfig.json"))
    }

    fn uninstalled(
        &self,
        files: &mut Files<'_>,
        manifest: &str,
        read: fn(&str) -> Vec<String>,
    ) -> Checked<Option<String>> {
        let Some(file) = self.members.get(manifest) else { return Ok(None) };
        let Packages(packages) = &*files.parsed(file, self.at, |bytes| {
            // `pip freeze` in PowerShell writes UTF-16, whose names are ASCII between NULs.
            let ascii = bytes.iter().filter(|byte| (1..=127).contains(*byte));
            Ok(Packages(read(&ascii.map(|byte| char::from(*byte)).collect::<String>())))
        })?;
        let is_installed = |package: &String| {
            let mut parts = self.members.keys().flat_map(|name| name.split('/'));
            parts.any(|part| {
                matches!(part, "node_modules" | "vendor")
                    || part.ends_with(".dist-info")
                    || part.ends_with(".egg-info")
                    || part.trim_end_matches(".py").eq_ignore_ascii_case(package)
            })
        };
        if packages.is_empty() || packages.iter().take(MAX_PACKAGES).any(is_installed) {
            return Ok(None);
        }
        let packages = packages.iter().map(String::as_str);
        Ok(Some(format!("{} lists {}, not installed there", quoted(manifest), listed(packages))))
    }
}

fn pip_packages(manifest: &str) -> Vec<String> {
    let names = manifest.lines().filter_map(|line| {
        let line = line.trim();
        let name = line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next()?;
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            .then(|| name.to_lowercase().replace('-', "_"))
    });
    names.filter(|name| !PYTHON_PROVIDED.contains(&name.as_str())).collect()
}

fn node_packages(manifest: &str) -> Vec<String> {
    let Ok((root, _)) = yaml::parse_tolerant("package.json", manifest.as_bytes()) else {
        return Vec::new();
    };
    let packages = root.get("dependencies").and_then(Node::as_map).unwrap_or_default();
    let is_needed = |name: &String| !["@aws-sdk/", "@types/"].iter().any(|s| name.starts_with(s));
    packages.iter().map(|pair| pair.key.to_string()).filter(is_needed).collect()
}

/// The gems outside any group, which is to say indented under none.
fn gems(manifest: &str) -> Vec<String> {
    let declared =
        manifest.lines().filter(|line| line.starts_with("gem ") && !line.contains("group"));
    let names = declared.filter_map(|line| line.split(['"', '\'']).nth(1));
    names.filter(|name| !name.starts_with("aws-sdk")).map(str::to_owned).collect()
}
