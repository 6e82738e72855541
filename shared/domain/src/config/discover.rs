//! A target's `discover`, and the targets that such an entry stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::targets::{self, Declared, Targets};
use crate::digest::Hasher;
use crate::fleet::{DISCOVERED_BY, Discovery, Fleet, Member, Query, Roster, Source};
use crate::model::Checked;
use crate::problem::{Location, Problem, Problems, quoted};
use crate::rules::{Labels, Selector};
use crate::shape::{Kind, Shape, key};
use crate::time::Timestamp;
use crate::workspace::Home;
use crate::yaml::{Node, Pair, Value};

pub(super) const DISCOVER: Shape = Shape::new(
    "`discover`",
    &[
        key(
            "unit",
            Kind::Text,
            "The organizational unit, or the root, whose accounts are targets.",
        ),
        key(
            "via",
            targets::ACCOUNT,
            "The account in which the unit is listed. Default: stackhook's own.",
        ),
        key("eks", Kind::NAMED_TEXTS, "The tags of the EKS clusters that are targets."),
        key("tag_labels", Kind::TEXTS, "The tags that become labels."),
        key("except", Kind::TEXTS, "The accounts or clusters to leave out."),
    ],
)
.one_of(&["unit", "eks"]);

/// What a stand-in has for a label that only a tag could give.
const UNKNOWN_LABEL: &str = "unknown";

/// A `discover` as written.
#[derive(Clone)]
pub(crate) struct Discover {
    pub(super) source: Source,
    via: Option<String>,
    tag_labels: BTreeSet<String>,
    except: BTreeSet<String>,
    location: Location,
}

/// How a target came from an entry with `discover`.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) entry: String,
    /// When it was first listed; `None` for the stand-in of an entry that has not been.
    pub(crate) since: Option<Timestamp>,
    /// The labels of a stand-in that could have any value.
    pub(crate) open: BTreeSet<String>,
}

impl Discover {
    /// Reads the `discover` at `node`, of the entry `target`.
    pub(super) fn read(node: &Node, target: &Node) -> Checked<Self> {
        node.pairs()?;
        let unknown = DISCOVER.unknown_keys(node);
        if !unknown.is_empty() {
            return Err(unknown);
        }
        let (source, found) = match (node.get("unit"), node.get("eks")) {
            (Some(id), None) => (Source::Unit(unit(id)?), "account"),
            // A slip of the indentation would otherwise choose every cluster.
            (None, Some(tags)) if tags.as_map().is_some() => {
                (Source::Eks(targets::labels(tags)?), "cluster")
            }
            _ => {
                let problem = node.error("`discover` needs either a `unit` or the tags for `eks`");
                let help = "Write `{ unit: ou-ab12-34cd56ef }` or `{ eks: { TAG: VALUE } }`.";
                return Err(problem.with_help(help).into());
            }
        };
        let mut problems = Problems::default();
        for key in [found, "review_envs"] {
            let message = format!("a target with this `discover` cannot have `{key}`");
            let problem = target.get(key).map(|it| it.error(message).with_help("Take it out."));
            problems.add(Vec::from_iter(problem));
        }
        if let (Some(via), Source::Eks(_)) = (node.get("via"), &source) {
            let help = "Clusters are listed in the target's `account` and `region`.";
            problems.add(via.error("`via` is only for a `unit`").with_help(help));
        }
        let items = |key| node.get(key).map_or(Ok(&[][..]), Node::items);
        let excepted = |item: &Node| match item.text()? {
            key if source.can_name(key) => Ok(key.to_owned()),
            key => Err(item
                .error(format!("{} is no {found} to leave out", quoted(key)))
                .with_help("Write an account's 12 digits, or a cluster's name.")),
        };
        let tag = |item: &Node| item.text().map(str::to_owned);
        problems.or(Self {
            via: node.get("via").map(targets::account).transpose()?,
            tag_labels: items("tag_labels")?.iter().map(tag).collect::<Result<_, _>>()?,
            except: items("except")?.iter().map(excepted).collect::<Result<_, Problem>>()?,
            location: node.location.clone(),
            source,
        })
    }

    fn at(&self, entry: &Declared, home: &Home) -> Discovery {
        let (account, region) = match self.source {
            Source::Unit(_) => (self.via.as_ref(), None),
            Source::Eks(_) => (entry.account.as_ref(), entry.region.as_ref()),
        };
        let query = Query {
            account: account.unwrap_or(&home.account).clone(),
            region: region.unwrap_or(&home.region).clone(),
            source: self.source.clone(),
            tags: self.tag_labels.clone(),
        };
        Discovery { query, except: self.except.clone(), location: self.location.clone() }
    }

    /// The target for the account or cluster `key`. An entry's own labels are defaults.
    fn target(&self, entry: &Declared, key: &str, tags: &Labels, origin: Origin) -> Declared {
        let mut target = Declared { discover: None, ..entry.clone() };
        target.labels.extend(tags.clone());
        for label in &origin.open {
            target.labels.entry(label.clone()).or_insert_with(|| UNKNOWN_LABEL.to_owned());
        }
        target.labels.insert(DISCOVERED_BY.to_owned(), origin.entry.clone());
        target.origin = Some(origin);
        if let Source::Unit(_) = self.source {
            target.account = Some(key.to_owned());
            return target;
        }
        // Just as it would be written by hand, so that its stacks have the same digests.
        let node = |value| Node { location: self.location.clone(), tag: None, value };
        let pair =
            |key: &str, value| Pair { key: key.into(), location: self.location.clone(), value };
        let name = node(Value::Scalar { text: key.into(), plain: false });
        let cluster = node(Value::Map([pair("eks", name)].into()));
        let network = entry.site.as_ref().and_then(Node::as_map).unwrap_or_default().iter();
        let site = network.cloned().chain([pair("cluster", cluster.clone())]);
        (target.site, target.cluster) = (Some(node(Value::Map(site.collect()))), Some(cluster));
        target
    }
}

fn unit(node: &Node) -> Result<String, Problem> {
    let text = node.text()?;
    let is_part = |part: &str, shortest| {
        (shortest..=32).contains(&part.len())
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    match text.split('-').collect::<Vec<_>>()[..] {
        ["r", root] if is_part(root, 4) => Ok(text.to_owned()),
        ["ou", root, unit] if is_part(root, 4) && is_part(unit, 8) => Ok(text.to_owned()),
        _ => Err(node
            .error(format!("{} is not the id of a unit", quoted(text)))
            .with_help("Write it like `ou-ab12-34cd56ef`, or a root's like `r-ab12`.")),
    }
}

impl Declared {
    /// Whether `selector` chooses it; or for a stand-in, might choose a target that it stands for.
    pub(crate) fn is_chosen_by(&self, selector: &Selector, name: &str) -> bool {
        let Some(Origin { entry, open, since: None }) = &self.origin else {
            return selector.selects(name, &self.labels);
        };
        match selector {
            Selector::All => true,
            Selector::Names(names) => {
                names.iter().any(|it| it == entry || it.starts_with(&Roster::target(entry, "")))
            }
            Selector::Labels(wanted) => (wanted.iter())
                .all(|(key, value)| open.contains(key) || self.labels.get(key) == Some(value)),
            Selector::Matching(all) => {
                all.iter().all(|it| open.contains(&it.key) || it.is_met_by(&self.labels))
            }
        }
    }

    /// Whether it stands for targets whose labels are not all known.
    pub(crate) fn has_open_labels(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| !origin.open.is_empty())
    }
}

impl Targets {
    /// With each entry that has `discover` replaced by what `fleet` says that it stands for.
    pub(crate) fn discovered(
        self: &Arc<Self>,
        fleet: &Fleet,
        home: &Home,
        problems: &mut Problems,
    ) -> Arc<Self> {
        if self.declared.values().all(|target| target.discover.is_none()) {
            return Arc::clone(self);
        }
        let mut declared = self.declared.clone();
        declared.retain(|_, target| target.discover.is_none());
        let (mut discoveries, mut members) = (BTreeMap::new(), BTreeMap::new());
        let mut fingerprint = Hasher::new("discovered targets").field(self.fingerprint);
        for (number, (entry, written)) in (1..).zip(&self.declared) {
            let Some(discover) = &written.discover else { continue };
            let discovery = discover.at(written, home);
            let roster = fleet.rosters.get(entry).filter(|it| it.query == discovery.query);
            let names: &mut Vec<String> = members.entry(entry.as_str()).or_default();
            for (name, target) in found(entry, written, discover, roster, number) {
                fingerprint = (target.labels.iter())
                    .fold(fingerprint.field(&name), |all, (key, it)| all.field(key).field(it));
                let is_taken = name != *entry && self.declared.contains_key(&name);
                if is_taken || declared.insert(name.clone(), target).is_some() {
                    let message = format!("two targets would be named {}", quoted(&name));
                    let help = "Rename one of their entries, or name this one under `except`.";
                    problems.add(discover.location.error(message).with_help(help));
                }
                names.push(name);
            }
            discoveries.insert(entry.clone(), discovery);
        }
        for target in declared.values_mut() {
            target.after = self.earlier(target, &members);
        }
        let (fingerprint, only_one) = (fingerprint.finish(), self.only_one.clone());
        let entries = self.entries.clone();
        Arc::new(Self { declared, entries, discoveries, only_one, fingerprint })
    }

    /// `target`'s `after`, with members in place of their entry. An entry with none is passed through.
    fn earlier(
        &self,
        target: &Declared,
        members: &BTreeMap<&str, Vec<String>>,
    ) -> BTreeMap<String, Node> {
        let (mut earlier, mut seen) = (BTreeMap::new(), BTreeSet::new());
        let mut open: Vec<_> = target.after.iter().collect();
        while let Some((name, at)) = open.pop() {
            match members.get(name.as_str()).map(Vec::as_slice) {
                _ if !seen.insert(name) => {}
                None => _ = earlier.insert(name.clone(), at.clone()),
                Some([]) => open.extend(self.declared.get(name).iter().flat_map(|it| &it.after)),
                Some(members) => earlier.extend(members.iter().map(|it| (it.clone(), at.clone()))),
            }
        }
        earlier
    }

    /// Whether `name` is an entry's, a target's, or one that a listing could give.
    pub(crate) fn may_have(&self, name: &str) -> bool {
        let may_list = |(entry, discovery): (&String, &Discovery)| {
            let key = name.strip_prefix(&Roster::target(entry, ""));
            key.is_some_and(|key| discovery.query.source.can_name(key))
        };
        self.entries.contains_key(name) || self.discoveries.iter().any(may_list)
    }
}

/// The targets of `entry`. With no roster that is one stand-in, whose account `number` tells from
/// those of others.
fn found(
    entry: &str,
    written: &Declared,
    discover: &Discover,
    roster: Option<&Roster>,
    number: usize,
) -> Vec<(String, Declared)> {
    let origin = |since, open| Origin { entry: entry.to_owned(), since, open };
    let Some(roster) = roster else {
        let key = match discover.source {
            Source::Unit(_) => format!("{number:012}"),
            Source::Eks(_) => format!("stand-in-{number}"),
        };
        let origin = origin(None, discover.tag_labels.clone());
        return vec![(entry.to_owned(), discover.target(written, &key, &Labels::new(), origin))];
    };
    let target = |(key, Member { since, tags }): (&String, &Member)| {
        let origin = origin(Some(*since), BTreeSet::new());
        (Roster::target(entry, key), discover.target(written, key, tags, origin))
    };
    roster.members.iter().filter(|(key, _)| !discover.except.contains(*key)).map(target).collect()
}
