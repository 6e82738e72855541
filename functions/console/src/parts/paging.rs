//! Long lists, a page at a time.

use askama::Template;
use askama::filters::HtmlSafe;

/// `items` in pages of at most `budget`, each with at least one. There is always a page.
pub(crate) fn pages<T>(
    items: impl IntoIterator<Item = T>,
    budget: usize,
    weight: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut pages, mut page, mut used) = (Vec::new(), Vec::new(), 0);
    for item in items {
        let weight = weight(&item);
        if used + weight > budget && !page.is_empty() {
            pages.push(std::mem::take(&mut page));
            used = 0;
        }
        used += weight;
        page.push(item);
    }
    pages.push(page);
    pages
}

/// The way to the pages before and after one. It shows nothing where there is just the one.
#[derive(Default, Template)]
#[template(path = "parts/pager.html")]
pub(crate) struct Pager {
    number: usize,
    count: usize,
    previous: Option<String>,
    next: Option<String>,
}

impl HtmlSafe for Pager {}

impl Pager {
    /// The page `wanted`, counted from 1, or the nearest. `href` gives a page's address.
    pub(crate) fn turn<T: Default>(
        pages: Vec<T>,
        wanted: usize,
        href: impl Fn(&str) -> String,
    ) -> (T, Self) {
        let count = pages.len().max(1);
        let number = wanted.clamp(1, count);
        let previous = (number > 1).then(|| href(&(number - 1).to_string()));
        let next = (number < count).then(|| href(&(number + 1).to_string()));
        (
            pages.into_iter().nth(number - 1).unwrap_or_default(),
            Self { number, count, previous, next },
        )
    }
}
