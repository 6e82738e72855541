//! `$NAME`, `${NAME}` and `$(NAME)`, as shells, make and GitLab write them.

/// How many variables one text may use, those inside others included.
const MOST_USES: usize = 100;

/// `text` with its variables filled in, or else the name of one that `value_of` does not know.
pub(super) fn expand<'a>(
    text: &str,
    value_of: impl Fn(&str) -> Option<&'a str>,
) -> Result<String, String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut done, mut rest) = (String::new(), text.to_owned());
    for _ in 0..=MOST_USES {
        let Some((before, after)) = rest.split_once('$') else { return Ok(done + &rest) };
        done.push_str(before);
        let bracketed = [('{', '}'), ('(', ')')]
            .into_iter()
            .find_map(|(open, close)| after.strip_prefix(open)?.split_once(close));
        let bare = || after.split_at_checked(after.find(|c| !is_name(c)).unwrap_or(after.len()));
        let (name, after) = bracketed.or_else(bare).unwrap_or_default();
        let value = value_of(name).ok_or_else(|| name.to_owned())?;
        rest = format!("{value}{after}");
    }
    Err(text.to_owned())
}
