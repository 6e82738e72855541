//! Teams, and the write access that they give.

use std::collections::HashMap;

use serde::Deserialize;
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::{ForgeError, Result, User};

use super::Gitea;
use crate::http::{Call, Need, Scope, found};
use crate::hub::{at, wire};
use crate::text::segment;

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    /// Not so for owners and administrators, whom a user's permission does show.
    fn just_writes(&self) -> bool {
        self.units_map.iter().any(|units| units.get("repo.code").is_some_and(|it| it == "write"))
    }
}

fn call(path: String) -> Call {
    Call::get(Scope::Own, Need::Teams, path)
}

impl Gitea {
    pub(super) async fn in_named_team(&self, team: &str, user: &User) -> Result<bool> {
        let Some((org, name)) = team.split_once('/') else { return Ok(false) };
        let teams = call(format!("orgs/{}/teams", segment(org))).query("page", 1);
        let mut teams = found(self.hub.http.pages(teams).all::<Team>().await)?.unwrap_or_default();
        teams.retain(|team| team.name.eq_ignore_ascii_case(name));
        self.in_any(org, &teams, user).await
    }

    /// The permission that Gitea gives for a user leaves out what ordinary teams grant.
    pub(super) async fn writes_by_team(&self, repo: &Repo, user: &User) -> Result<bool> {
        let answer = self.hub.http.send(&at(repo, Need::Rights, "teams")).await?;
        // A person owns the repository.
        if answer.status == 405 {
            return Ok(false);
        }
        let mut teams: Vec<Team> = answer.json()?;
        teams.retain(Team::just_writes);
        self.in_any(&Scope::Repo(repo.clone()).account(), &teams, user).await
    }

    /// Gitea tells only a team's members and the organisation's owners who is in it.
    async fn in_any(&self, org: &str, teams: &[Team], user: &User) -> Result<bool> {
        let (http, login) = (&self.hub.http, segment(&user.login));
        let mut refusal = None;
        for Team { id, name, .. } in teams {
            match found(http.json::<wire::Id>(call(format!("teams/{id}/members/{login}"))).await) {
                Ok(Some(member)) if member.id == user.id => return Ok(true),
                Ok(_) => {}
                Err(ForgeError::Refused(why)) => refusal = Some(format!("{org}/{name}: {why}")),
                Err(error) => return Err(error),
            }
        }
        let Some(refusal) = refusal else { return Ok(false) };
        // Someone from outside is in no team, and must not be able to raise the alarm.
        let member = http.send(&call(format!("orgs/{}/members/{login}", segment(org)))).await?;
        found(member.ok())?.map_or(Ok(false), |_| Err(ForgeError::Refused(refusal)))
    }
}
