//! Tells a lock that a vanished job left on the user's own backend from a person's.

use stackhook_domain::time::Timestamp;
use stackhook_order::{Vanished, layout};

use crate::context::Context;
use crate::tool::Result;

/// Below the state's prefix: an empty object for each machine whose job may hold the lock.
const PREFIX: &str = "holders/";

/// The machines on which jobs were about to take the lock, since the last apply that succeeded.
pub(crate) struct Holders {
    earlier: Vec<String>,
    own: String,
    vanished: Option<Vanished>,
}

impl Holders {
    /// Notes that this job is about to take the lock.
    pub(crate) async fn join(cx: &Context) -> Result<Self> {
        let earlier = cx.list_state(PREFIX).await?;
        let own = name(&std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());
        cx.write_state(&own, Vec::new()).await?;
        Ok(Self { earlier, own, vanished: cx.order().vanished })
    }

    /// Whether a lock may have been left at all.
    pub(crate) fn may_have_left_one(&self) -> bool {
        self.vanished.is_some() && !self.earlier.is_empty()
    }

    /// Whether a lock that `host` took at `created` is that of a job that is surely over.
    pub(crate) fn left(&self, host: &str, created: Timestamp) -> bool {
        // Pulumi gives whole seconds.
        let covers =
            |it: Vanished| (it.from.seconds()..=it.until.seconds()).contains(&created.seconds());
        self.vanished.is_some_and(covers) && self.earlier.contains(&name(host))
    }

    /// Forgets them all, after an apply that took the lock and gave it back.
    pub(crate) async fn clear(self, cx: &Context) {
        for name in self.earlier.iter().chain([&self.own]) {
            if let Err(error) = cx.delete_state(name).await {
                cx.log(&error.to_string());
            }
        }
    }
}

fn name(host: &str) -> String {
    format!("{PREFIX}@{}", layout::segment(host.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_a_job_s_only_if_both_its_machine_and_its_time_are() {
        let vanished = Some(Vanished { from: Timestamp(10_500), until: Timestamp(20_000) });
        let holders = Holders { earlier: vec![name("build\n")], own: name("now"), vanished };
        assert!(holders.left("build", Timestamp(10_000)));
        assert!(!holders.left("laptop", Timestamp(15_000)));
        assert!(!holders.left("build", Timestamp(21_000)));
        assert!(!Holders { vanished: None, ..holders }.left("build", Timestamp(15_000)));
    }
}
