//! Input that is past a stated limit is refused with the limit's name.

use std::process::Command;

use anyhow::Result;
use stackhook_world::harness::build_binaries;
use stackhook_world::limits::EXCESSES;

#[test]
fn check_names_the_limit() -> Result<()> {
    for excess in EXCESSES {
        let folder = tempfile::tempdir()?;
        (excess.write)(folder.path())?;
        let mut check = Command::new(build_binaries()?.join("stackhook"));
        let output = check.arg("-C").arg(folder.path()).arg("check").output()?;
        let refusal = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{}: {refusal}", excess.name);
        assert!(refusal.contains(excess.refusal), "{}: {refusal}", excess.name);
        assert!(refusal.len() < 10_000, "{}: the refusal repeats the input", excess.name);
    }
    Ok(())
}
