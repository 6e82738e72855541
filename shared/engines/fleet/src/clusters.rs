//! The calls to EKS. Each gives those that must follow it.

use aws_sdk_eks::Client;
use aws_sdk_eks::types::ClusterStatus;
use stackhook_aws::{Fault, Sorted};
use stackhook_domain::fleet::{Listed, Query, Source};

use crate::Call;

pub(crate) async fn names(client: &Client, page: Option<String>) -> Result<Vec<Call>, Fault> {
    let answer = client.list_clusters().set_next_token(page).send().await.sorted("ListClusters")?;
    let clusters = answer.clusters.into_iter().flatten().map(|name| Call::Cluster { name });
    Ok(clusters
        .chain(answer.next_token.map(|token| Call::Clusters { page: Some(token) }))
        .collect())
}

/// Only `DescribeCluster` tells the tags and whether a cluster is running.
pub(crate) async fn cluster(
    client: &Client,
    name: String,
    query: &Query,
    found: &mut Listed,
) -> Result<Vec<Call>, Fault> {
    let answer = client.describe_cluster().name(&name).send().await;
    let cluster = match answer.sorted(&format!("DescribeCluster on {name}")) {
        Err(fault) if fault.is("ResourceNotFoundException") => None,
        answer => answer?.cluster,
    };
    let running = cluster
        .filter(|it| matches!(it.status, Some(ClusterStatus::Active | ClusterStatus::Updating)));
    if let (Some(cluster), Source::Eks(wanted)) = (running, &query.source) {
        let tags = cluster.tags.unwrap_or_default();
        if wanted.iter().all(|(key, value)| tags.get(key) == Some(value)) {
            let labels = tags.into_iter().filter(|(key, _)| query.tags.contains(key));
            found.insert(name, labels.collect());
        }
    }
    Ok(Vec::new())
}
