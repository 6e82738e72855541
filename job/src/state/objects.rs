//! The objects below an instance's state prefix in the bucket.

use std::path::Path;

use stackhook_order::layout;

use crate::context::Context;
use crate::store::Object;
use crate::tool::Result;

impl Context {
    /// The object `name` below the instance's state prefix.
    pub(crate) async fn read_state(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read_tagged_state(name).await?.map(|object| object.content))
    }

    /// Like [`Context::read_state`], with the tag that [`Context::replace_state`] takes.
    pub(crate) async fn read_tagged_state(&self, name: &str) -> Result<Option<Object>> {
        self.store.get(&self.state_key(name)).await
    }

    /// Writes the object only if it still has `tag`, or with `None` if there is none. Gives its
    /// new tag, or `None` if someone else has written it.
    pub(crate) async fn replace_state(
        &self,
        name: &str,
        content: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<Option<String>> {
        self.store.replace(&self.state_key(name), content, tag).await
    }

    /// Writes the object `name` below the state prefix. Only if the purpose writes.
    pub(crate) async fn write_state(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.store.put(&self.state_key(name), content).await
    }

    /// Deletes the object `name` below the state prefix. Its versions stay.
    pub(crate) async fn delete_state(&self, name: &str) -> Result<()> {
        self.store.delete(&self.state_key(name)).await
    }

    /// The names below the state prefix that start with `start`.
    pub(crate) async fn list_state(&self, start: &str) -> Result<Vec<String>> {
        let keys = self.store.list(&self.state_key(start)).await?;
        let names = keys.iter().filter_map(|key| key.strip_prefix(&self.order.places.state));
        Ok(names.map(str::to_owned).collect())
    }

    /// Keeps `file`, the only copy of something, as `rescued/TOKEN-NAME` below the state prefix.
    /// It tries until the job is killed. Gives its address.
    pub(crate) async fn rescue(&self, file: &Path) -> Result<String> {
        let name = layout::segment(&file.file_name().unwrap_or_default().to_string_lossy());
        let key = self.state_key(&format!("{}{}-{name}", layout::RESCUED, self.order.token));
        while let Err(error) = self.store.upload(&key, file).await {
            if !file.is_file() || crate::clock::now() > self.order.kill_at {
                return Err(error);
            }
            self.log(&format!("{error} Trying again."));
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        }
        Ok(self.store.address(&key))
    }

    fn state_key(&self, name: &str) -> String {
        format!("{}{name}", self.order.places.state)
    }
}
