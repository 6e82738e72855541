//! The repositories that someone can read.

use askama::Template;
use axum::extract::Query;
use futures::future::try_join_all;
use stackhook_domain::ids::Repo;
use stackhook_driver::console::{self, Site, escape};
use stackhook_forge::Access;

use crate::failure::Result;
use crate::frame::{Frame, Page};
use crate::parts::{Badge, Flag, Link, counted, grouped};
use crate::session::Visitor;
use crate::visit::Fields;

/// The forge is asked about this many at once, and about this many for one page.
const AT_ONCE: usize = 20;
const PAGE: usize = 200;
/// With more than this on the page, their states are not read.
const SUMMED_UP: usize = 20;

#[derive(Template)]
#[template(path = "repositories.html")]
struct Repositories<'a> {
    search: &'a str,
    rows: Vec<Row>,
    more: Option<String>,
}

struct Row {
    link: Link,
    size: String,
    counts: Vec<(String, Badge)>,
}

pub(crate) async fn show(visitor: Visitor, Query(query): Query<Fields>) -> Result<Page> {
    let (search, skip) = (query.text("q").trim(), query.number::<usize>("skip").unwrap_or(0));
    let known = console::repositories(&visitor.console.platform).await?;
    let more = known.len() > skip.saturating_add(PAGE);
    let page: Vec<_> = known.into_iter().skip(skip).take(PAGE).collect();
    let mut readable = Vec::new();
    for batch in page.chunks(AT_ONCE) {
        let asks: Vec<_> = batch.iter().map(|repo| visitor.access(repo)).collect();
        let answers = batch.iter().zip(try_join_all(asks).await?);
        readable.extend(answers.filter(|(_, access)| *access > Access::None).map(|it| it.0));
    }
    // The search comes last. Otherwise a next page, or a call to the forge with their token, would
    // tell them that a hidden name matches.
    let sought = search.to_lowercase();
    readable.retain(|repo| repo.as_str().contains(&sought));
    let summed_up = readable.len() <= SUMMED_UP;
    let rows: Vec<_> = readable.into_iter().map(|repo| row(&visitor, repo, summed_up)).collect();
    let rows = try_join_all(rows).await?;
    let more = more.then(|| format!("/?q={}&skip={}", escape(search), skip.saturating_add(PAGE)));
    Frame::new("Repositories").signed_in(&visitor.session).around(&Repositories {
        search,
        rows,
        more,
    })
}

async fn row(visitor: &Visitor, repo: &Repo, summed_up: bool) -> Result<Row> {
    let link = Link::new(repo.as_str(), Site::default().page("stacks", repo, &[]));
    if !summed_up {
        return Ok(Row { link, size: String::new(), counts: Vec::new() });
    }
    let instances = console::overview(&visitor.console.platform, repo).await?.instances;
    let count = |flag: Flag| {
        let count = instances.iter().filter(|brief| flag.applies(brief)).count();
        (count > 0).then(|| (grouped(count), flag.badge()))
    };
    let counts = Flag::ALL.into_iter().filter_map(count).collect();
    Ok(Row { link, size: counted(instances.len(), "instance"), counts })
}
