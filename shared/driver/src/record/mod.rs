//! How things are stored: each as JSON with a version, and what is large as an object.

pub(crate) mod envelope;
mod lease;
mod stepping;
mod timing;

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stackhook_domain::digest::Digest;

pub(crate) use envelope::{Record, created, notify, peek, state_of};
pub(crate) use lease::{Glance, Leased};
pub(crate) use stepping::{Stepper, step};
pub(crate) use timing::{Next, next_step};

use crate::Platform;
use crate::error::{Error, Result};
use crate::names;
use crate::platform::ATTEMPTS;
use crate::ports::store::{Item, Key, Write, Written};

/// The version of every item and object that the driver stores.
const VERSION: u32 = 1;

/// A larger state goes to the bucket. A write costs the table one unit per kilobyte.
const INLINE_STATE: usize = 24 * 1024;

/// The same for a value of which an item may hold many.
const INLINE_PART: usize = 3 * 1024;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    data: T,
}

pub(crate) fn encode<T: Serialize + ?Sized>(name: &str, data: &T) -> Result<String> {
    serde_json::to_string(&Versioned { v: VERSION, data }).map_err(|e| unreadable(name, e))
}

pub(crate) fn decode<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T> {
    let Versioned::<&RawValue> { v, data } =
        serde_json::from_slice(json).map_err(|e| unreadable(name, e))?;
    if v != VERSION {
        let cause = format!("it has version {v}, and this stackhook reads {VERSION}: upgrade it");
        return Err(unreadable(name, cause));
    }
    serde_json::from_str(data.get()).map_err(|e| unreadable(name, e))
}

fn unreadable(name: &str, cause: impl ToString) -> Error {
    Error::Unreadable { name: name.to_owned(), cause: cause.to_string() }
}

pub(crate) async fn put_object<T: Serialize + Sync + ?Sized>(
    platform: &Platform,
    name: &str,
    value: &T,
) -> Result<()> {
    Ok(platform.objects.put(name, encode(name, value)?.into_bytes().into()).await?)
}

pub(crate) async fn get_object<T: DeserializeOwned>(
    platform: &Platform,
    name: &str,
) -> Result<Option<T>> {
    platform.objects.get(name).await?.map(|json| decode(name, &json)).transpose()
}

/// A value that is in its item if it is small, and otherwise in the bucket.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Stowed<T> {
    place: Place,
    #[serde(skip)]
    kind: PhantomData<fn() -> T>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Inline(Box<RawValue>),
    Object(String),
}

impl<T: Serialize + DeserializeOwned + Sync> Stowed<T> {
    /// Stows a part of a record. `name` makes an object's name from its content's digest.
    pub(crate) async fn new(
        platform: &Platform,
        value: &T,
        name: impl FnOnce(Digest) -> String + Send,
    ) -> Result<Self> {
        Self::within(INLINE_PART, platform, value, |json| name(Digest::of(json))).await
    }

    /// Stows a record's whole state.
    async fn state(platform: &Platform, key: &Key, value: &T) -> Result<Self> {
        let name = |_: &str| names::spill(key, platform.clock.random());
        Self::within(INLINE_STATE, platform, value, name).await
    }

    async fn within(
        limit: usize,
        platform: &Platform,
        value: &T,
        name: impl FnOnce(&str) -> String + Send,
    ) -> Result<Self> {
        let json = serde_json::value::to_raw_value(value).map_err(|e| unreadable("a record", e))?;
        if json.get().len() <= limit {
            return Ok(Self { place: Place::Inline(json), kind: PhantomData });
        }
        let name = name(json.get());
        platform.objects.put_compact(&name, encode(&name, &json)?.into_bytes().into()).await?;
        Ok(Self { place: Place::Object(name), kind: PhantomData })
    }

    pub(crate) async fn load(&self, platform: &Platform) -> Result<T> {
        match &self.place {
            Place::Inline(json) => {
                serde_json::from_str(json.get()).map_err(|e| unreadable("a record", e))
            }
            Place::Object(name) => get_object(platform, name)
                .await?
                .ok_or_else(|| unreadable(name, "it is missing from the bucket")),
        }
    }
}

impl<T> Stowed<T> {
    /// The object that holds it, if it is large.
    pub(crate) fn object(&self) -> Option<&str> {
        match &self.place {
            Place::Inline(_) => None,
            Place::Object(name) => Some(name),
        }
    }
}

impl<T> Clone for Stowed<T> {
    fn clone(&self) -> Self {
        Self { place: self.place.clone(), kind: PhantomData }
    }
}

impl<T> PartialEq for Stowed<T> {
    fn eq(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Inline(ours), Place::Inline(theirs)) => ours.get() == theirs.get(),
            _ => self.object() == other.object(),
        }
    }
}

/// An item that nobody leases: it is read, changed, and written if it is still as it was read.
///
/// The default value is stored as no item at all.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot<T> {
    pub value: T,
    key: Key,
    revision: Option<u64>,
}

impl<T: Serialize + DeserializeOwned + Default + PartialEq> Snapshot<T> {
    pub(crate) async fn read(platform: &Platform, key: Key) -> Result<Self> {
        let item = platform.item(&key).await?;
        Self::of(key, item)
    }

    pub(crate) fn of(key: Key, item: Option<Item>) -> Result<Self> {
        let value = item.as_ref().map(|item| decode(&names::show(&key), item.body.as_bytes()));
        let value = value.transpose()?.unwrap_or_default();
        Ok(Self { value, key, revision: item.map(|item| item.revision) })
    }

    /// The write that stores [`Self::value`].
    pub(crate) fn write(&self, platform: &Platform) -> Result<Write> {
        let item = if self.value == T::default() {
            None
        } else {
            let body = encode(&names::show(&self.key), &self.value)?;
            Some(Item { revision: platform.clock.random(), body, due: None, expires: None })
        };
        Ok(Write { key: self.key.clone(), expect: self.revision, item })
    }

    /// The item as its `write` has left it.
    pub(crate) fn after(self, write: &Write) -> Self {
        Self { revision: write.item.as_ref().map(|item| item.revision), ..self }
    }
}

/// Applies `change` to an item until the write goes through. An unchanged item is not written.
pub(crate) async fn update<T, Out>(
    platform: &Platform,
    key: &Key,
    mut change: impl FnMut(&mut T) -> Out + Send,
) -> Result<Out>
where
    T: Serialize + DeserializeOwned + Default + PartialEq + Clone,
{
    for attempt in 0..ATTEMPTS {
        platform.yield_to_rivals(attempt).await;
        let mut snapshot = Snapshot::<T>::read(platform, key.clone()).await?;
        let before = snapshot.value.clone();
        let out = change(&mut snapshot.value);
        if snapshot.value == before
            || platform.table.write(&[snapshot.write(platform)?]).await? == Written::Yes
        {
            return Ok(out);
        }
    }
    Err(Error::Contended(names::show(key)))
}
