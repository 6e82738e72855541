//! The store in memory, as one process reaches it: with delays, faults and its role's rights.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt as _;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{
    Delivery, Item, Key, Lane, Objects, Queue, StoreError, Table, Write, Written,
};

use crate::process::{Process, Role};
use crate::world::State;

type Result<T> = std::result::Result<T, StoreError>;

/// The result of a call to the store in memory, which refuses only what AWS always would.
fn sure<T>(call: impl Future<Output = Result<T>>) -> T {
    call.now_or_never().expect("memory never waits").expect("the driver keeps to AWS's limits")
}

impl Process {
    /// Holds the driver to the prefixes that the template lets a worker write.
    fn may_write(&self, state: &mut State, name: &str, planner: &[&str], applier: &[&str]) {
        let allowed = match self.role {
            Role::Dispatch | Role::Operator => &[""],
            Role::Planner => planner,
            Role::Applier => applier,
            Role::Scheduler => &[],
        };
        if !allowed.iter().any(|prefix| name.starts_with(prefix)) {
            state.uphold(Err(format!("promise 1: the role of {} cannot write {name}", self.name)));
        }
    }

    fn may_write_object(&self, state: &mut State, name: &str) {
        let applier = ["applies/", "history/", "records/apply/", "records/instance/"];
        self.may_write(state, name, &["plans/", "records/plan/"], &applier);
    }
}

#[async_trait]
impl Table for Process {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        self.call("table.get", StoreError, |state| Ok(sure(state.table.get(keys)))).await
    }

    async fn list(&self, partition: &str) -> Result<Vec<(Key, Item)>> {
        self.call("table.list", StoreError, |state| Ok(sure(state.table.list(partition)))).await
    }

    async fn write(&self, writes: &[Write]) -> Result<Written> {
        self.call("table.write", StoreError, |state| {
            let written = sure(state.table.write(writes));
            for Write { key: Key { partition, name }, item, .. } in writes {
                self.may_write(state, partition, &["plan#"], &["apply#", "instance#", "herald#"]);
                item.iter().for_each(|item| state.audit.keep(partition, item.body.as_bytes()));
                state.mention(&self.name, || match (written, item) {
                    (Written::Conflict, _) => format!("conflict on {partition} {name}"),
                    (Written::Yes, None) => format!("deletes {partition} {name}"),
                    (Written::Yes, Some(Item { body, due, .. })) => {
                        format!("writes {partition} {name} (due {due:?}) {body}")
                    }
                });
            }
            let is_instance = |write: &Write| write.key.partition.starts_with("instance#");
            if self.role == Role::Dispatch
                && writes.iter().any(is_instance)
                && state.chance(state.faults.ambush)
            {
                state.tell(&self.name, "DIES after it has changed an instance's record");
                self.kill();
            }
            Ok(written)
        })
        .await
    }

    async fn overdue(&self, now: Timestamp) -> Result<Vec<Key>> {
        self.call("table.overdue", StoreError, |state| {
            if !state.chance(state.faults.stale) {
                state.table.expire(now);
                state.index = sure(state.table.overdue(now));
            }
            Ok(state.index.clone())
        })
        .await
    }
}

#[async_trait]
impl Objects for Process {
    async fn get(&self, name: &str) -> Result<Option<Arc<[u8]>>> {
        self.call("objects.get", StoreError, |state| Ok(sure(state.objects.get(name)))).await
    }

    async fn put(&self, name: &str, content: Arc<[u8]>) -> Result<()> {
        self.call("objects.put", StoreError, |state| {
            self.may_write_object(state, name);
            state.audit.keep(name, &content);
            sure(state.objects.put(name, content));
            Ok(())
        })
        .await
    }

    async fn create(&self, name: &str, content: Arc<[u8]>) -> Result<()> {
        self.call("objects.create", StoreError, |state| {
            self.may_write_object(state, name);
            state.audit.keep(name, &content);
            sure(state.objects.create(name, content));
            Ok(())
        })
        .await
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<String>> {
        self.call("objects.list", StoreError, |state| Ok(sure(state.objects.list(prefix, after))))
            .await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.call("objects.delete", StoreError, |state| {
            self.may_write_object(state, name);
            sure(state.objects.delete(name));
            Ok(())
        })
        .await
    }

    fn address(&self, name: &str) -> String {
        format!("s3://bucket/{name}")
    }
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, deliveries: &[Delivery]) -> Result<()> {
        self.call("queue.send", StoreError, |state| {
            for Delivery { lane, .. } in deliveries {
                if let (Role::Planner, Lane::Applies) | (Role::Applier, Lane::Plans) =
                    (self.role, lane)
                {
                    state.uphold(Err(format!("promise 1: {} cannot send to {lane:?}", self.name)));
                }
            }
            sure(state.queue.send(deliveries));
            Ok(())
        })
        .await
    }
}
