//! The calls to AWS Organizations. Each gives those that must follow it.

use aws_sdk_organizations::Client;
use aws_sdk_organizations::types::AccountState;
use stackhook_aws::{Fault, Sorted};
use stackhook_domain::fleet::{Listed, Query};

use crate::Call;

/// An account that is suspended, closing or not yet activated can be given nothing.
pub(crate) async fn accounts(
    client: &Client,
    unit: String,
    page: Option<String>,
    query: &Query,
    found: &mut Listed,
) -> Result<Vec<Call>, Fault> {
    let request = client.list_accounts_for_parent().parent_id(&unit).set_next_token(page);
    let answer = request.send().await.sorted("ListAccountsForParent").map_err(advised)?;
    let mut next = Vec::new();
    for account in answer.accounts() {
        // Leaving it out would read as if it had vanished.
        let Some((id, state)) = account.id().zip(account.state()) else {
            return Err(Fault::permanent("AWS listed an account without its id or its state."));
        };
        if *state == AccountState::Active {
            found.entry(id.to_owned()).or_default();
            let tags = Call::Tags { account: id.to_owned(), page: None };
            next.extend((!query.tags.is_empty()).then_some(tags));
        }
    }
    next.extend(answer.next_token.map(|token| Call::Accounts { unit, page: Some(token) }));
    Ok(next)
}

pub(crate) async fn units(
    client: &Client,
    unit: String,
    page: Option<String>,
) -> Result<Vec<Call>, Fault> {
    let request = client.list_organizational_units_for_parent().parent_id(&unit);
    let answer = request.set_next_token(page).send().await;
    let answer = answer.sorted("ListOrganizationalUnitsForParent").map_err(advised)?;
    let below = answer.organizational_units().iter().filter_map(|unit| unit.id());
    let mut next: Vec<_> = below.flat_map(Call::unit).collect();
    next.extend(answer.next_token.map(|token| Call::Units { unit, page: Some(token) }));
    Ok(next)
}

pub(crate) async fn tags(
    client: &Client,
    account: String,
    page: Option<String>,
    query: &Query,
    found: &mut Listed,
) -> Result<Vec<Call>, Fault> {
    let request = client.list_tags_for_resource().resource_id(&account).set_next_token(page);
    let answer = match request.send().await.sorted("ListTagsForResource") {
        // It has left the organization since it was listed.
        Err(fault) if fault.is("TargetNotFoundException") => {
            found.remove(&account);
            return Ok(Vec::new());
        }
        answer => answer.map_err(advised)?,
    };
    let wanted = answer.tags().iter().filter(|tag| query.tags.contains(tag.key()));
    let wanted = wanted.map(|tag| (tag.key().to_owned(), tag.value().to_owned()));
    found.entry(account.clone()).or_default().extend(wanted);
    Ok(Vec::from_iter(answer.next_token.map(|token| Call::Tags { account, page: Some(token) })))
}

fn advised(fault: Fault) -> Fault {
    let advice = if fault.is("ParentNotFoundException") {
        "Correct `discover.unit`."
    } else if fault.is("AccessDeniedException") || fault.is("AWSOrganizationsNotInUseException") {
        "Only the organization's management account or a delegated administrator can list it. Name \
         one in `discover.via`, and deploy stackhook's infra/target.yaml there."
    } else {
        return fault;
    };
    fault.reworded(|text| format!("{text}\n{advice}"))
}
