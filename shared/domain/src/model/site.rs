//! What a target tells the jobs that deploy to it.

use serde::{Deserialize, Serialize};

use crate::expr::Expr;
use crate::reference::Reference;

/// A target's `network` and `cluster`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// The name of the projects that the operator placed in a VPC.
    pub network: Option<String>,
    /// The Kubernetes cluster that every job gets a `KUBECONFIG` for.
    pub cluster: Option<Cluster>,
}

impl Site {
    /// The values that it needs from outside Git.
    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        let texts = match &self.cluster {
            None => Vec::new(),
            Some(Cluster::Eks(name)) => vec![name],
            Some(Cluster::Server { server, ca, token, plan_token }) => {
                [server, token].into_iter().chain(ca).chain(plan_token).collect()
            }
        };
        texts.into_iter().flat_map(Expr::references)
    }
}

/// How to reach a Kubernetes cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cluster {
    /// An EKS cluster in the target's account and region, by name.
    Eks(Expr),
    /// Any other.
    Server {
        /// Its `https://` address.
        server: Expr,
        /// Its certificate authority, as PEM or as a kubeconfig has it. `None` is a public one.
        ca: Option<Expr>,
        /// A bearer token for applies.
        token: Expr,
        /// A token that can only read, for plans and drift checks. Without it they use `token`.
        plan_token: Option<Expr>,
    },
}
