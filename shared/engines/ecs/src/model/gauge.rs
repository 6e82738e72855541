//! What the acting half is told in order to measure a cluster.

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::Inspection;

use super::document::Document;

/// It holds nothing of the service, so that the stacks on one cluster share a measurement.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gauge {
    /// A name or an ARN.
    pub(crate) cluster: Expr,
}

impl Gauge {
    pub(super) fn of(cluster: Document) -> Self {
        let cluster = match cluster {
            Document::Late { text, .. } => text,
            fixed => Expr::literal(fixed.outline().as_str().unwrap_or_default()),
        };
        Self { cluster }
    }

    pub(super) fn inspection(&self) -> Inspection {
        let references = self.cluster.references().cloned().collect();
        Inspection { spec: serde_json::json!(self), references, ..Inspection::default() }
    }
}
