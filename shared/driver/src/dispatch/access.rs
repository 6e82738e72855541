//! Who counts, according to the forge right now.

use std::collections::BTreeMap;

use stackhook_domain::ids::Sha;
use stackhook_domain::rules::People;
use stackhook_domain::time::Timestamp;

use super::context::Context;
use crate::error::Result;
use crate::ports::forge::{Request, User};

/// Asks the forge about teams, each question once.
#[derive(Default)]
pub(super) struct Access(BTreeMap<(String, u64), bool>);

impl Access {
    /// Whether `user` is in every one of `groups`.
    pub(super) async fn includes(
        &mut self,
        cx: &Context<'_>,
        groups: &[People],
        user: &User,
    ) -> Result<bool> {
        for People { users, teams } in groups {
            let mut included = users.iter().any(|login| login.eq_ignore_ascii_case(&user.login));
            for team in teams {
                included = included || self.in_team(cx, team, user).await?;
            }
            if !included {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How many of `users` are in every one of `groups`.
    pub(super) async fn count(
        &mut self,
        cx: &Context<'_>,
        groups: &[People],
        users: &[User],
    ) -> Result<u32> {
        let mut count = 0;
        for user in users {
            count += u32::from(self.includes(cx, groups, user).await?);
        }
        Ok(count)
    }

    async fn in_team(&mut self, cx: &Context<'_>, team: &str, user: &User) -> Result<bool> {
        let question = (team.to_owned(), user.id);
        if let Some(&answer) = self.0.get(&question) {
            return Ok(answer);
        }
        let answer = cx.forge.in_team(team, user).await?;
        self.0.insert(question, answer);
        Ok(answer)
    }
}

/// Those who approve the request's head, can write, and are not its author.
pub(super) async fn approvers(
    cx: &Context<'_>,
    request: &Request,
    head_seen: Timestamp,
) -> Result<Vec<User>> {
    let mut approvers = Vec::<User>::new();
    for user in cx.forge.approvers(cx.repo(), request, head_seen).await? {
        let is_new = user.id != request.author.id && approvers.iter().all(|had| had.id != user.id);
        if is_new && cx.forge.can_write(cx.repo(), &user).await? {
            approvers.push(user);
        }
    }
    Ok(approvers)
}

/// The [`approvers`] of the request `number`; none if it has moved on from `head`.
pub(super) async fn approvers_of_head(
    cx: &Context<'_>,
    number: u64,
    head: &Sha,
    head_seen: Timestamp,
) -> Result<Vec<User>> {
    let request = cx.forge.request(cx.repo(), number).await?;
    if request.head == *head { approvers(cx, &request, head_seen).await } else { Ok(Vec::new()) }
}
