//! Lists that come a page at a time.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{ForgeError, Result};

use super::{Answer, Call, Http};

const MOST_PAGES: usize = 2000;

/// A list being read.
pub(crate) struct Pages<'a> {
    http: &'a Http,
    next: Option<Call>,
    field: Option<&'static str>,
    size: usize,
    pages: usize,
    items: usize,
}

/// Part of a list. A short or empty page need not be the last.
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// When it was sent, by the forge's clock.
    pub(crate) date: Timestamp,
}

impl<'a> Pages<'a> {
    pub(super) fn new(http: &'a Http, call: Call, size: usize) -> Self {
        let next = Some(call.query(http.flavour.page_size_name, size));
        Self { http, next, field: None, size, pages: 0, items: 0 }
    }

    /// For a list that is one field of an object.
    pub(crate) fn inside(self, field: &'static str) -> Self {
        Self { field: Some(field), ..self }
    }

    pub(crate) fn has_more(&self) -> bool {
        self.next.is_some()
    }

    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Page<T>>> {
        let Some(call) = self.next.take() else { return Ok(None) };
        if self.pages == MOST_PAGES {
            return Err(ForgeError::Rejected(format!(
                "{call} has more than {MOST_PAGES} pages, which is the most that stackhook reads"
            )));
        }
        let answer = self.http.send(&call).await?.ok()?;
        let items = self.items_of(&answer).map_err(|error| answer.unreadable(&error))?;
        self.pages += 1;
        self.items += items.len();
        match self.next_query(&call, &answer, items.is_empty()) {
            Some(query) => self.next = Some(Call { query, ..call }),
            // An ETag covers the body alone, so it would not tell that another page now follows.
            None if items.len() >= self.size => self.http.forget(&call),
            None => {}
        }
        Ok(Some(Page { items, date: answer.date() }))
    }

    pub(crate) async fn all<T: DeserializeOwned>(mut self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(page) = self.next().await? {
            all.extend(page.items);
        }
        Ok(all)
    }

    fn items_of<T: DeserializeOwned>(&self, answer: &Answer) -> serde_json::Result<Vec<T>> {
        // Gitea writes some empty lists as null.
        let items: Option<Vec<T>> = match self.field {
            None => serde_json::from_slice(&answer.body)?,
            Some(field) => {
                let object: HashMap<String, &RawValue> = serde_json::from_slice(&answer.body)?;
                let list = object.get(field).ok_or(serde::de::Error::missing_field(field))?;
                serde_json::from_str(list.get())?
            }
        };
        Ok(items.unwrap_or_default())
    }

    /// Only a link's query is used. So the token goes nowhere else, and a forge that has the wrong
    /// idea of its own address still works.
    fn next_query(
        &self,
        call: &Call,
        answer: &Answer,
        empty: bool,
    ) -> Option<Vec<(String, String)>> {
        if let Some(query) = answer.header("link").and_then(next_link_query) {
            return Some(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        }
        let page = match answer.header("x-next-page") {
            Some(page) => page.to_owned(),
            None => {
                let total: usize = answer.header("x-total-count")?.parse().ok()?;
                (!empty && self.items < total).then(|| (self.pages + 1).to_string())?
            }
        };
        let others = call.query.iter().filter(|(name, _)| name != "page").cloned();
        Some(others.chain([("page".to_owned(), page)]).collect())
    }
}

fn next_link_query(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, about)| about.replace('"', "").contains("rel=next"))?;
    url.split_once('?').map(|(_, query)| query)
}
