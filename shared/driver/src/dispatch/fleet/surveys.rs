//! A run's questions to the planners, and their answers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::fleet::{Fleet, Listed, Probe, Query, Room, Roster, Survey};
use stackhook_domain::ids::{Identity, InstanceId, Sha};
use stackhook_domain::reference::Values;
use stackhook_domain::time::Timestamp;

use crate::dispatch::context::Context;
use crate::dispatch::crew::{Assignment, Crew, Subject};
use crate::error::Result;
use crate::instance::Version;
use crate::names;
use crate::operation::{Ending, Task};
use crate::ports::engine::{Desired, Purpose};
use crate::record::Stowed;

/// Each map goes by the identity of a [`Probe`].
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Surveys {
    crew: Crew,
    /// Questions that wait for a slot.
    unsent: BTreeMap<Identity, Assignment>,
    listings: BTreeMap<Identity, Listing>,
    /// Kept only until the choices are made.
    pub(super) rooms: BTreeMap<Identity, std::result::Result<Room, String>>,
}

/// What is known of one query.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Listing {
    query: Query,
    /// What the last listing that succeeded found within the repository's accounts, and when.
    pub last: Option<(Listed, Timestamp)>,
    /// When the first one did.
    pub first: Option<Timestamp>,
    /// What it found in other accounts.
    pub barred: BTreeSet<String>,
    /// Why the latest one failed.
    pub failure: Option<String>,
}

impl Listing {
    pub(super) fn is_answered(&self) -> bool {
        self.last.is_some() || self.failure.is_some()
    }

    pub(super) fn roster(&self, before: Option<&Roster>) -> Roster {
        Roster::after(before, &self.query, self.last.as_ref().map(|(listed, at)| (listed, *at)))
    }

    /// Takes in an answer, and says whether that changes the roster or is the first.
    fn hear(&mut self, cx: &Context<'_>, answer: std::result::Result<Listed, String>) -> bool {
        let is_first = !self.is_answered();
        let listed = match answer {
            Ok(listed) => self.query.vetted(listed),
            Err(cause) => {
                self.failure = Some(cause);
                return is_first;
            }
        };
        let (grants, home) = (cx.settings.served.grants(), &cx.settings.home.account);
        let (listed, barred): (Listed, Listed) = listed.into_iter().partition(|(key, _)| {
            grants.refusal(cx.repo(), self.query.account_of(key), home).is_none()
        });
        let differs = self.last.as_ref().is_none_or(|(last, _)| *last != listed);
        (self.last, self.first) = (Some((listed, cx.now())), self.first.or(Some(cx.now())));
        (self.barred, self.failure) = (barred.into_keys().collect(), None);
        differs
    }
}

impl Surveys {
    pub(crate) fn is_empty(&self) -> bool {
        self.is_idle() && self.listings.is_empty() && self.rooms.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.crew.is_idle() && self.unsent.is_empty()
    }

    /// Whether the run must be saved before [`Surveys::launch`].
    pub(in crate::dispatch) fn has_orders(&self) -> bool {
        self.crew.has_news()
    }

    pub(crate) fn listing(&self, query: &Query) -> Option<&Listing> {
        self.listings.values().find(|listing| listing.query == *query)
    }

    pub(super) fn is_asked(&self, probe: &Probe) -> bool {
        self.unsent.contains_key(&probe.identity) || self.crew.has(&probe.identity)
    }

    /// Takes in the answers, and says whether a commit may now read otherwise.
    pub(in crate::dispatch) async fn collect(&mut self, cx: &Context<'_>) -> Result<bool> {
        let mut news = false;
        for (identity, ending) in self.crew.collect(cx).await? {
            let cause = |ending| match ending {
                Ending::Failed { cause, .. } => cause,
                _ => "It was stopped before it had an answer.".to_owned(),
            };
            if identity.engine() != Query::ENGINE {
                let room = match ending {
                    Ending::Surveyed(Survey::Room(room)) => Ok(room),
                    other => Err(cause(other)),
                };
                self.rooms.insert(identity, room);
                news = true;
            } else if let Some(listing) = self.listings.get_mut(&identity) {
                let listed = match ending {
                    Ending::Surveyed(Survey::Listed(listed)) => Ok(listed),
                    other => Err(cause(other)),
                };
                news |= listing.hear(cx, listed);
            }
        }
        Ok(news)
    }

    /// Makes orders of the questions that may start.
    pub(in crate::dispatch) async fn assign(&mut self, cx: &Context<'_>) -> Result<()> {
        for (identity, _) in self.crew.assign(cx, None, self.unsent.iter().collect()).await? {
            self.unsent.remove(&identity);
        }
        Ok(())
    }

    pub(in crate::dispatch) async fn launch(&mut self, cx: &Context<'_>) -> Result<()> {
        self.crew.launch(cx).await
    }

    /// Has `query` listed, which is what `entry` stands for at `commit`.
    pub(in crate::dispatch) async fn list(
        &mut self,
        cx: &Context<'_>,
        entry: &str,
        query: &Query,
        commit: &Sha,
    ) -> Result<()> {
        let probe = query.probe();
        let asked =
            self.ask(cx, &probe, InstanceId::of("discover", entry), commit, Values::default());
        let refusal = asked.await?.err();
        let listing = self.listings.entry(probe.identity).or_insert_with(|| Listing {
            query: query.clone(),
            last: None,
            first: None,
            barred: BTreeSet::new(),
            failure: None,
        });
        listing.failure = refusal.or(listing.failure.take());
        Ok(())
    }

    /// Lists all again. `fleet` tells whose each query is.
    pub(in crate::dispatch) async fn list_again(
        &mut self,
        cx: &Context<'_>,
        fleet: Option<&Fleet>,
        commit: &Sha,
    ) -> Result<()> {
        for query in Vec::from_iter(self.listings.values().map(|it| it.query.clone())) {
            let mut rosters = fleet.into_iter().flat_map(|fleet| &fleet.rosters);
            let entry = rosters.find(|(_, roster)| roster.query == query);
            let entry = entry.map_or(InstanceId::DEFAULT_TARGET, |(entry, _)| entry.as_str());
            self.list(cx, entry, &query, commit).await?;
        }
        Ok(())
    }

    /// The inner error says why it may not be asked. `about` names it in logs.
    pub(super) async fn ask(
        &mut self,
        cx: &Context<'_>,
        probe: &Probe,
        about: InstanceId,
        commit: &Sha,
        values: Values,
    ) -> Result<std::result::Result<(), String>> {
        if let Some(cause) = cx.forbids(&probe.identity) {
            return Ok(Err(cause));
        } else if self.is_asked(probe) {
            return Ok(Ok(()));
        }
        let desired =
            Desired { spec: probe.spec.clone(), files: BTreeMap::new(), values, verify: None };
        let version = Version {
            instance: about,
            commit: commit.clone(),
            source: Digest::of(probe.identity.as_str()),
            desired: Stowed::new(cx.platform, &desired, |d| names::desired(cx.repo(), d)).await?,
        };
        let task = Task::Read { purpose: Purpose::Survey, memo: None, upstream_pending: false };
        let assignment = Assignment { task, subject: Subject::Deployed(version) };
        self.unsent.insert(probe.identity.clone(), assignment);
        Ok(Ok(()))
    }

    /// `fleet`, with the rosters that the latest listings give.
    pub(in crate::dispatch) fn relisted(&self, fleet: &Fleet) -> Fleet {
        let mut fleet = fleet.clone();
        for roster in fleet.rosters.values_mut() {
            if let Some(listing) = self.listing(&roster.query) {
                *roster = listing.roster(Some(&*roster));
            }
        }
        fleet
    }

    /// Forgets the measurements, and all about the listings that none of `fleets` rests on.
    pub(in crate::dispatch) fn keep_for(&mut self, fleets: &[&Fleet]) {
        let rosters = || fleets.iter().flat_map(|fleet| fleet.rosters.values());
        self.listings.retain(|_, listing| rosters().any(|it| it.query == listing.query));
        self.unsent.retain(|identity, _| self.listings.contains_key(identity));
        self.rooms.clear();
    }
}
