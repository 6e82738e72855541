//! A target's `network` and `cluster`.

use crate::expr::Expr;
use crate::model::{Checked, Cluster};
use crate::problem::{Problem, Problems, quoted};
use crate::shape::{Kind, Shape, key};
use crate::yaml::Node;

pub(super) const KIND: Kind = Kind::Either(&[Kind::Shape(&EKS), Kind::Shape(&SERVER)]);

const EKS: Shape = Shape::new(
    "an EKS `cluster`",
    &[key("eks", Kind::Text, "The name of an EKS cluster in the target's account and region.")
        .required()
        .expanded()],
);

const SERVER: Shape = Shape::new(
    "a `cluster`",
    &[
        key("server", Kind::Text, "The API server's `https://` address.").required().expanded(),
        key("ca", Kind::Text, "Its certificate authority, as PEM or as a kubeconfig has it.")
            .expanded(),
        key("token", Kind::Text, "A reference to the secret that has the token for applies.")
            .required()
            .expanded(),
        key("plan_token", Kind::Text, "The same for plans and drift checks. Default: `token`.")
            .expanded(),
    ],
);

const LONGEST_NETWORK: usize = 32;
const FORMS: &str = "Write `{ eks: NAME }`, or `{ server: URL, ca: PEM, token: SECRET }`.";

/// It becomes part of the names of CodeBuild projects.
pub(super) fn network(node: &Node) -> Result<String, Problem> {
    let name = node.text()?;
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if (1..=LONGEST_NETWORK).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name.to_owned());
    }
    Err(node
        .error(format!("{} cannot name a network", quoted(name)))
        .with_help("Use up to 32 letters, digits and `-`, as the operator named it."))
}

/// What is wrong with a `cluster` whatever its references come to.
pub(super) fn check_cluster(node: &Node) -> Checked<()> {
    node.pairs()?;
    let mut problems = Problems::default();
    let has = |key| node.get(key).is_some();
    if has("eks") {
        problems.add(EKS.unknown_keys(node));
    } else {
        problems.add(node.unknown_keys(SERVER.place, &[EKS.names(), SERVER.names()].concat()));
        if !(problems.failed || has("server") && has("token")) {
            problems.add(node.error("`cluster` does not say how to reach it").with_help(FORMS));
        }
    }
    problems.or(())
}

/// Whether the text of a `cluster` tells which secret goes to which server, whatever else changes
/// in the repository.
pub(crate) fn is_plain(node: &Node) -> bool {
    let texts =
        ["server", "token", "plan_token"].into_iter().filter_map(|key| node.get(key)?.as_str());
    let mut references = texts.flat_map(|text| text.split("${{").skip(1));
    references
        .all(|it| ["secrets.", "ssm.", "external."].iter().any(|root| it.trim().starts_with(root)))
}

/// Reads a `cluster` whose references are expanded.
pub(crate) fn cluster(node: &Node<Expr>) -> Checked<Cluster> {
    if let Some(name) = node.get("eks") {
        return Ok(Cluster::Eks(public(name)?));
    }
    let needed = |key| {
        node.get(key).ok_or_else(|| node.error(format!("`cluster` lacks `{key}`")).with_help(FORMS))
    };
    let server = needed("server")?;
    if server.as_str().is_some_and(|address| !address.starts_with("https://")) {
        return Err(server.error("a cluster's `server` must start with `https://`").into());
    }
    Ok(Cluster::Server {
        server: public(server)?,
        ca: node.get("ca").map(Node::scalar).transpose()?.cloned(),
        token: secret(needed("token")?)?,
        plan_token: node.get("plan_token").map(secret).transpose()?,
    })
}

fn public(node: &Node<Expr>) -> Result<Expr, Problem> {
    Some(node.scalar()?.clone())
        .filter(|value| !value.has_secret())
        .ok_or_else(|| node.error("this value is shown in plans, so it cannot be a secret"))
}

fn secret(node: &Node<Expr>) -> Result<Expr, Problem> {
    Some(node.scalar()?.clone()).filter(Expr::has_secret).ok_or_else(|| {
        node.error("a cluster's token must be a secret")
            .with_help("Write `${{ secrets.ssm./stackhook/secrets/NAME }}`.")
    })
}
