//! The state that stackhook manages: a Terraform state file, or what `pulumi stack export` prints.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// The name of an instance's state, below its prefix in the bucket.
pub const CURRENT: &str = "state.json";

/// What tells one state from another. Reading it proves that the file is whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// What all versions of one state share. Empty if there is nothing to tell by.
    lineage: String,
    /// Rises from version to version.
    serial: i128,
    /// How many resources it has. None are seen in an encrypted one.
    pub resources: usize,
}

#[derive(Deserialize)]
struct Terraform {
    lineage: String,
    serial: u64,
    #[serde(default)]
    resources: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Export {
    deployment: Deployment,
}

#[derive(Deserialize)]
struct Deployment {
    manifest: Manifest,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Manifest {
    time: jiff::Timestamp,
}

#[derive(Deserialize)]
struct Resource {
    urn: String,
}

impl Summary {
    /// Reads a state of the engine with the key `engine`, or says why it is none.
    pub fn read(engine: &str, content: &[u8]) -> Result<Self, String> {
        match engine {
            "terraform" => {
                let Terraform { lineage, serial, resources } = serde_json::from_slice(content)
                    .map_err(|error| format!("it is not a Terraform state in JSON: {error}"))?;
                Ok(Self { lineage, serial: serial.into(), resources: resources.len() })
            }
            "pulumi" => {
                let Export { deployment } = serde_json::from_slice(content).map_err(|error| {
                    format!("it is not what `pulumi stack export` prints: {error}")
                })?;
                // A URN starts with its stack and its project.
                let parts = deployment.resources.first().map(|it| it.urn.split("::").take(2));
                Ok(Self {
                    lineage: parts.into_iter().flatten().collect::<Vec<_>>().join("::"),
                    serial: deployment.manifest.time.as_nanosecond(),
                    resources: deployment.resources.len(),
                })
            }
            _ => Err(format!("the engine {engine} has no state")),
        }
    }

    /// Whether it is a later version of `stored`, or else why not.
    pub fn follows(&self, stored: &Self) -> Result<(), &'static str> {
        if self.lineage != stored.lineage && !self.lineage.is_empty() && !stored.lineage.is_empty()
        {
            Err("it has another lineage than the stored state")
        } else if self.serial <= stored.serial {
            Err("it is not newer than the stored state")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_later_version_of_the_same_state_follows() {
        let terraform = |lineage: &str, serial: u64| {
            let state = json!({"version": 4, "lineage": lineage, "serial": serial});
            Summary::read("terraform", state.to_string().as_bytes()).unwrap()
        };
        let pulumi = |stack: &str, second: u64| {
            let urn = format!("urn:pulumi:{stack}::site::pulumi:pulumi:Stack::site");
            let manifest = json!({"time": format!("2026-01-01T00:00:0{second}.5+01:00")});
            let state = json!({"deployment": {"manifest": manifest, "resources": [{"urn": urn}]}});
            Summary::read("pulumi", state.to_string().as_bytes()).unwrap()
        };
        for state in [&terraform as &dyn Fn(&str, u64) -> Summary, &pulumi] {
            assert_eq!(state("a", 2).follows(&state("a", 1)), Ok(()));
            assert!(state("a", 1).follows(&state("a", 1)).unwrap_err().contains("not newer"));
            assert!(state("b", 2).follows(&state("a", 1)).unwrap_err().contains("lineage"));
        }
    }

    #[test]
    fn a_file_that_is_being_written_is_no_state() {
        let whole = br#"{"lineage": "a", "serial": 1, "resources": [{}]}"#;
        assert_eq!(Summary::read("terraform", whole).unwrap().resources, 1);
        assert!((0..whole.len()).all(|end| Summary::read("terraform", &whole[..end]).is_err()));
        assert!(Summary::read("pulumi", whole).is_err());
    }
}
