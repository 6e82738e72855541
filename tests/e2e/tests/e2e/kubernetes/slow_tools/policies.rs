use anyhow::Result;
use serde_json::json;
use stackhook_world::harness::World;
use stackhook_world::kubernetes::Clusters;

const SUBSCRIPTION: &str =
    "/apis/operators.coreos.com/v1alpha1/namespaces/operators/subscriptions/logging";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

const POLICY: &str = "
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata: { name: baseline }
spec:
  remediationAction: inform
  disabled: false
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata: { name: logging }
        spec:
          severity: high
          namespaceSelector: { include: ['def*'], exclude: ['kube-*'] }
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: operators.coreos.com/v1alpha1
                kind: Subscription
                metadata: { name: logging, namespace: operators }
                spec: { channel: stable }
            - complianceType: musthave
              objectDefinition: { apiVersion: v1, kind: Namespace, metadata: { name: operators } }
            - complianceType: mustonlyhave
              objectDefinition:
                apiVersion: rbac.authorization.k8s.io/v1
                kind: Role
                metadata: { name: viewer }
                rules: [{ apiGroups: [''], resources: [pods], verbs: [get] }]
            - complianceType: mustnothave
              objectDefinition: { apiVersion: v1, kind: ConfigMap, metadata: { name: debug } }
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata: { name: baseline }
";

#[tokio::test]
async fn a_policy_repairs_one_cluster_and_only_reports_on_another() -> Result<()> {
    let (world, clusters) = tokio::try_join!(World::quick(), Clusters::start(2))?;
    let [strict, lax] = clusters.all() else { unreachable!() };
    let rule = |verbs| json!({"apiGroups": [""], "resources": ["pods"], "verbs": verbs});
    for cluster in [strict, lax] {
        cluster.define("operators.coreos.com/v1alpha1", "Subscription", "Namespaced").await?;
        let role = json!({"metadata": {"name": "viewer"}, "rules": [rule(vec!["get", "delete"])]});
        cluster.create(ROLES, role).await?;
        cluster.create(MAPS, json!({"metadata": {"name": "debug"}})).await?;
    }
    let config = format!(
        "version: 1
targets:
  strict: {{ labels: {{ tier: gold }}, cluster: {} }}
  lax: {{ cluster: {} }}
stacks: {{}}
policies:
  baseline: {{ objects: policy.yaml, mode: enforce, targets: tier=gold }}
  advice: {{ objects: policy.yaml, mode: inform, targets: '!tier' }}
",
        strict.setting(&world).await?,
        lax.setting(&world).await?
    );
    let repo = world.repository("policy").await?;
    repo.deploy(&[("stackhook.yaml", &config), ("policy.yaml", POLICY)]).await?;
    let (viewer, debug) = (format!("{ROLES}/viewer"), format!("{MAPS}/debug"));
    assert_eq!(strict.get(SUBSCRIPTION).await?["spec"], json!({"channel": "stable"}));
    assert_eq!(strict.get(&viewer).await?["rules"], json!([rule(vec!["get"])]));
    assert!(strict.get(&debug).await?.is_null());

    strict.edit(SUBSCRIPTION, json!({"spec": {"channel": "beta", "extra": "stays"}})).await?;
    let scan = repo.cli(&["drift", "--json"]).await?;
    assert_eq!(scan.code, Some(3), "{scan:?}");
    assert_eq!(
        strict.get(SUBSCRIPTION).await?["spec"],
        json!({"channel": "stable", "extra": "stays"})
    );
    let report = scan.json()?;
    let of_lax =
        report.as_array().unwrap().iter().find(|it| it.to_string().contains("lax")).unwrap();
    for violator in ["operators/logging", "\"operators\"", "default/viewer", "default/debug"] {
        assert!(of_lax.to_string().contains(violator), "{violator}: {report}");
    }
    assert!(lax.get(SUBSCRIPTION).await?.is_null() && lax.get(&debug).await?.is_object());
    assert_eq!(lax.get(&viewer).await?["rules"], json!([rule(vec!["get", "delete"])]));

    let compliance = repo.cli(&["compliance", "--json"]).await?.json()?;
    let states = compliance.as_array().unwrap().iter().map(|it| [&it["target"], &it["state"]]);
    assert_eq!(
        json!(Vec::from_iter(states)),
        json!([["lax", "violated"], ["strict", "compliant"]])
    );
    Ok(())
}
