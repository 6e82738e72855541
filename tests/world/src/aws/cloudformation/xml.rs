//! The XML of CloudFormation's answers, as a tree.

use anyhow::{Context, Result};
use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;

/// An element. It holds either text or children, and its attributes do not matter.
#[derive(Clone, Debug, Default)]
pub(super) struct Xml {
    pub name: String,
    pub text: String,
    pub children: Vec<Xml>,
}

impl Xml {
    pub(super) fn leaf(name: &str, text: impl Into<String>) -> Self {
        Self { name: name.to_owned(), text: text.into(), children: Vec::new() }
    }

    pub(super) fn node(name: &str, children: impl IntoIterator<Item = Self>) -> Self {
        Self {
            name: name.to_owned(),
            text: String::new(),
            children: children.into_iter().collect(),
        }
    }

    /// An element of leaves, without those that would be empty.
    pub(super) fn fields<const N: usize>(name: &str, fields: [(&str, &str); N]) -> Self {
        let present = fields.into_iter().filter(|(_, text)| !text.is_empty());
        Self::node(name, present.map(|(name, text)| Self::leaf(name, text)))
    }

    pub(super) fn strings(name: &str, items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::node(name, items.into_iter().map(|item| Self::leaf("member", item)))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader::from_str(text);
        let mut open = vec![Self::default()];
        loop {
            let event = reader.read_event()?;
            let ended = matches!(event, Event::End(_)).then(|| open.pop()).flatten();
            let parent = open.last_mut().context("an XML element ends twice")?;
            match event {
                Event::Start(tag) => open.push(Self::leaf(tag.name().0, "")),
                Event::Empty(tag) => parent.children.push(Self::leaf(tag.name().0, "")),
                Event::End(_) => parent.children.extend(ended),
                Event::Text(text) => parent.text.push_str(&text),
                Event::GeneralRef(name) => {
                    parent.text.push_str(&unescape(&format!("&{};", &*name))?)
                }
                Event::Eof => return parent.children.pop().context("the answer is not XML"),
                _ => {}
            }
        }
    }

    pub(super) fn write(&self, out: &mut String) {
        out.extend(["<", &self.name, ">", &escape(self.text.as_str())]);
        self.children.iter().for_each(|child| child.write(out));
        out.extend(["</", &self.name, ">"]);
    }

    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// A child's text; empty if there is no such child.
    pub(super) fn get(&self, name: &str) -> &str {
        self.child(name).map_or("", |child| &child.text)
    }

    pub(super) fn members(&self, list: &str) -> &[Self] {
        self.child(list).map_or(&[], |list| &list.children)
    }

    pub(super) fn members_mut(&mut self, list: &str) -> &mut [Self] {
        self.children
            .iter_mut()
            .find(|child| child.name == list)
            .map_or(&mut [], |list| &mut list.children)
    }

    /// Removes a child, and returns its children.
    pub(super) fn take(&mut self, name: &str) -> Vec<Self> {
        self.children
            .extract_if(.., |child| child.name == name)
            .flat_map(|child| child.children)
            .collect()
    }

    /// Adds a child in place of any of that name.
    pub(super) fn put(&mut self, child: Self) {
        self.take(&child.name);
        self.children.push(child);
    }

    /// Sets a leaf, or removes it if `text` is empty.
    pub(super) fn set(&mut self, name: &str, text: &str) {
        self.take(name);
        if !text.is_empty() {
            self.children.push(Self::leaf(name, text));
        }
    }

    pub(super) fn with(mut self, child: Self) -> Self {
        self.put(child);
        self
    }

    /// Removes, at any depth, the empty elements that have one of these names.
    pub(super) fn prune(&mut self, names: &[&str]) {
        let blank = |child: &Self| child.text.is_empty() && child.children.is_empty();
        self.children.retain(|child| !(blank(child) && names.contains(&child.name.as_str())));
        self.children.iter_mut().for_each(|child| child.prune(names));
    }
}
