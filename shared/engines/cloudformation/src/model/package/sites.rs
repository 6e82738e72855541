//! The places in a template where `aws cloudformation package` and `sam package` take local paths.

use std::sync::Arc;

use stackhook_domain::problem::{Location, quoted};
use stackhook_domain::yaml::{Node, Pair};

use crate::model::findings::Findings;
use crate::model::template::{LOOP_PREFIX, MACRO_CALL};

/// What a path must lead to, and how it is uploaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum Kind {
    /// Lambda code: zipped, unless it is an archive already.
    Code,
    /// A file as it is, or a folder zipped.
    Archive,
    /// A file as it is.
    File,
    /// A file that `AWS::Include` pastes into the template.
    Snippet,
    /// A template, packaged in turn.
    Template,
}

/// What stands in place of the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum Form {
    /// `s3://bucket/key`.
    Uri,
    /// An `https://` address.
    Url,
    /// A map with these keys for the bucket and the object.
    Fields(&'static str, &'static str),
}

/// One step from a node to its child.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::model) enum Step {
    Key(Arc<str>),
    Index(usize),
}

/// A local path in a template.
#[derive(Clone, Debug)]
pub(in crate::model) struct Site {
    /// The way to it from the template's root. Its last key is absent where the path is implied.
    pub(in crate::model) address: Vec<Step>,
    /// Relative to the template's folder.
    pub(in crate::model) path: String,
    pub(in crate::model) at: Location,
    pub(in crate::model) kind: Kind,
    pub(in crate::model) form: Form,
    /// The resource that it belongs to.
    pub(in crate::model) owner: Option<Pair>,
}

const S3_FIELDS: Form = Form::Fields("S3Bucket", "S3Key");
const FIELDS: Form = Form::Fields("Bucket", "Key");

/// Type less `AWS::`, and property. `*` stands for every key of a map.
const PROPERTIES: [(&str, &str, Kind, Form); 29] = [
    ("ApiGateway::RestApi", "BodyS3Location", Kind::File, FIELDS),
    ("ApiGatewayV2::Api", "BodyS3Location", Kind::File, FIELDS),
    ("AppSync::FunctionConfiguration", "CodeS3Location", Kind::File, Form::Uri),
    ("AppSync::FunctionConfiguration", "RequestMappingTemplateS3Location", Kind::File, Form::Uri),
    ("AppSync::FunctionConfiguration", "ResponseMappingTemplateS3Location", Kind::File, Form::Uri),
    ("AppSync::GraphQLSchema", "DefinitionS3Location", Kind::File, Form::Uri),
    ("AppSync::Resolver", "CodeS3Location", Kind::File, Form::Uri),
    ("AppSync::Resolver", "RequestMappingTemplateS3Location", Kind::File, Form::Uri),
    ("AppSync::Resolver", "ResponseMappingTemplateS3Location", Kind::File, Form::Uri),
    ("CloudFormation::ModuleVersion", "ModulePackage", Kind::Archive, Form::Uri),
    ("CloudFormation::ResourceVersion", "SchemaHandlerPackage", Kind::Archive, Form::Uri),
    ("CloudFormation::Stack", "TemplateURL", Kind::Template, Form::Url),
    ("CloudFormation::StackSet", "TemplateURL", Kind::Template, Form::Url),
    ("CodeCommit::Repository", "Code.S3", Kind::Archive, FIELDS),
    ("ElasticBeanstalk::ApplicationVersion", "SourceBundle", Kind::Archive, S3_FIELDS),
    ("Glue::Job", "Command.ScriptLocation", Kind::File, Form::Uri),
    ("Lambda::Function", "Code", Kind::Code, S3_FIELDS),
    ("Lambda::LayerVersion", "Content", Kind::Code, S3_FIELDS),
    ("Serverless::Api", "DefinitionUri", Kind::File, Form::Uri),
    ("Serverless::Application", "Location", Kind::Template, Form::Url),
    ("Serverless::Function", "CodeUri", Kind::Code, Form::Uri),
    ("Serverless::GraphQLApi", "Functions.*.CodeUri", Kind::File, Form::Uri),
    ("Serverless::GraphQLApi", "Resolvers.*.*.CodeUri", Kind::File, Form::Uri),
    ("Serverless::GraphQLApi", "SchemaUri", Kind::File, Form::Uri),
    ("Serverless::HttpApi", "DefinitionUri", Kind::File, Form::Uri),
    ("Serverless::LayerVersion", "ContentUri", Kind::Code, Form::Uri),
    ("Serverless::StateMachine", "DefinitionUri", Kind::File, FIELDS),
    ("Serverless::WebFunction", "CodeUri", Kind::Code, Form::Uri),
    ("StepFunctions::StateMachine", "DefinitionS3Location", Kind::File, FIELDS),
];

/// Every local path in the template `root`.
pub(in crate::model) fn find(root: &Node, findings: &mut Findings) -> Vec<Site> {
    let mut finder = Finder { root, findings, sites: Vec::new() };
    if let Some(resources) = root.get("Resources") {
        finder.resources(resources, &[key("Resources")]);
    }
    for file in ["LicenseUrl", "ReadmeUrl"] {
        let way = ["Metadata", "AWS::ServerlessRepo::Application", file];
        for (address, node) in descend(root, Vec::new(), &way) {
            finder.add(address, node, Kind::File, Form::Uri, None);
        }
    }
    finder.includes(root, &mut Vec::new(), false);
    finder.sites
}

/// A property of `resource`, which a SAM resource may inherit from `Globals`.
pub(in crate::model) fn property<'a>(
    root: &'a Node,
    resource: &'a Node,
    name: &str,
) -> Option<&'a Node> {
    let own = resource.get("Properties").and_then(|properties| properties.get(name));
    own.filter(|node| !node.is_null()).or_else(|| {
        let section = resource.get("Type")?.as_str()?.strip_prefix("AWS::Serverless::")?;
        root.get("Globals")?.get(section)?.get(name)
    })
}

struct Finder<'a> {
    root: &'a Node,
    findings: &'a mut Findings,
    sites: Vec<Site>,
}

impl Finder<'_> {
    fn resources(&mut self, resources: &Node, address: &[Step]) {
        for member in resources.as_map().unwrap_or_default() {
            let here = [address, &[Step::Key(member.key.clone())]].concat();
            if !member.key.starts_with(LOOP_PREFIX) {
                self.resource(member, &here);
            } else if let Some([_, _, body]) = member.value.as_list() {
                self.resources(body, &[&here[..], &[Step::Index(2)]].concat());
            }
        }
    }

    fn resource(&mut self, owner: &Pair, address: &[Step]) {
        let kind = owner.value.get("Type").and_then(Node::as_str);
        let Some(own_type) = kind.and_then(|kind| kind.strip_prefix("AWS::")) else { return };
        if self.is_image(owner) {
            return;
        }
        for (_, name, kind, form) in PROPERTIES.into_iter().filter(|row| row.0 == own_type) {
            let way: Vec<&str> = std::iter::once("Properties").chain(name.split('.')).collect();
            let mut found = descend(&owner.value, address.to_vec(), &way);
            let has = |name| owner.value.get("Properties").is_some_and(|p| p.get(name).is_some());
            let is_inline = ["InlineCode", "DefinitionBody", MACRO_CALL].into_iter().any(has);
            if found.is_empty()
                && !is_inline
                && let Some(section) = own_type.strip_prefix("Serverless::")
            {
                found = descend(self.root, Vec::new(), &["Globals", section, name]);
            }
            if found.is_empty() && !is_inline && kind == Kind::Code {
                // Both tools then take the template's own folder.
                let address = [address, &[key("Properties"), key(name)]].concat();
                let (path, at, owner) = (".".to_owned(), owner.location.clone(), owner.clone());
                self.sites.push(Site { address, path, at, kind, form, owner: Some(owner) });
            }
            for (address, node) in found {
                self.add(address, node, kind, form, Some(owner));
            }
        }
    }

    /// Whether `owner` is a function that runs an image. One that is not pushed yet is an error.
    fn is_image(&mut self, owner: &Pair) -> bool {
        let property = |name| property(self.root, &owner.value, name);
        if property("PackageType").and_then(Node::as_str) != Some("Image") {
            return false;
        }
        let image = property("ImageUri").or_else(|| property("Code")?.get("ImageUri"));
        let is_local = |image: &Node| {
            local_path(image).is_some_and(|name| !name.contains(".ecr") && !name.contains("-ecr."))
        };
        if image.is_none_or(is_local) {
            let name = quoted(&owner.key);
            let message = format!("{name} needs a build first: its image is not in ECR");
            let help = "Push the image from CI, and give its address as `ImageUri`.";
            self.findings.add(owner.location.error(message).with_help(help));
        }
        true
    }

    fn includes(&mut self, node: &Node, address: &mut Vec<Step>, under_transform: bool) {
        let is_call = under_transform || node.tag.as_deref() == Some("!Transform");
        if is_call && node.get("Name").and_then(Node::as_str) == Some("AWS::Include") {
            for (address, path) in descend(node, address.clone(), &["Parameters", "Location"]) {
                self.add(address, path, Kind::Snippet, Form::Uri, None);
            }
        }
        for (index, item) in node.as_list().unwrap_or_default().iter().enumerate() {
            address.push(Step::Index(index));
            self.includes(item, address, is_call);
            address.pop();
        }
        for pair in node.as_map().unwrap_or_default() {
            let calls =
                &*pair.key == MACRO_CALL || (address.is_empty() && &*pair.key == "Transform");
            address.push(Step::Key(pair.key.clone()));
            self.includes(&pair.value, address, calls);
            address.pop();
        }
    }

    fn add(
        &mut self,
        address: Vec<Step>,
        node: &Node,
        kind: Kind,
        form: Form,
        owner: Option<&Pair>,
    ) {
        if let Some(path) = local_path(node) {
            let (path, at, owner) = (path.to_owned(), node.location.clone(), owner.cloned());
            self.sites.push(Site { address, path, at, kind, form, owner });
        }
    }
}

fn key(name: &str) -> Step {
    Step::Key(name.into())
}

/// The nodes that `way` leads to from `node`, which is at `address`. Nulls count as absent.
fn descend<'a>(node: &'a Node, address: Vec<Step>, way: &[&str]) -> Vec<(Vec<Step>, &'a Node)> {
    let Some((wanted, rest)) = way.split_first() else {
        return if node.is_null() { Vec::new() } else { vec![(address, node)] };
    };
    let pairs = node.as_map().unwrap_or_default().iter();
    pairs
        .filter(|pair| *wanted == "*" || *wanted == &*pair.key)
        .flat_map(|pair| descend(&pair.value, [&address[..], &[key(&pair.key)]].concat(), rest))
        .collect()
}

fn local_path(node: &Node) -> Option<&str> {
    let text = node.as_str().filter(|_| node.tag.is_none())?;
    (!text.contains("://") && !text.contains("{{resolve:")).then_some(text)
}
