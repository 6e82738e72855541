//! What the console asks a forge about a person. The stand-ins have no sign-in, but answer these.

use anyhow::Result;
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::ForgeError;
use stackhook_forge::{Access, Kind, OAuth, Settings, SignIn};
use stackhook_world::harness::{Author, ForgeKind, Reader, World};

#[tokio::test]
async fn github_and_gitlab_say_who_may_read_and_who_may_write() -> Result<()> {
    for (forge, kind) in [(ForgeKind::Github, Kind::GitHub), (ForgeKind::Gitlab, Kind::GitLab)] {
        let world = World::shared_on(forge).await?;
        let repo = Repo::at(&world.repository("access").await?.path());
        let oauth = OAuth::new(&Settings::new(kind, world.forge().url.clone()), "id".into())?;
        for (person, access) in [(Author, Access::Write), (Reader, Access::Read)] {
            let token = world.forge().tokens.of(person);
            let user = oauth.user(token).await?;
            assert_eq!(user.login, person.login());
            assert_eq!(oauth.access(token, &user, &repo).await?, access, "{kind}");
            let missing = oauth.access(token, &user, &Repo::at("acme/no-such")).await?;
            assert_eq!(missing, Access::None, "{kind}");
        }
        assert!(matches!(oauth.user("revoked").await, Err(ForgeError::Refused(_))), "{kind}");
    }
    Ok(())
}
