//! Paths inside a repository: `/` between folders, none at either end, and empty for the root.

/// The folder that holds `path`.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The last part of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `name` inside `folder`.
pub fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, "/", name].concat() }
}

/// Where `relative` leads from `folder`. `None` if it is absolute or leaves the repository.
pub fn join(folder: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut path = String::with_capacity(folder.len() + 1 + relative.len());
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." if path.is_empty() => return None,
            ".." => path.truncate(path.rfind('/').unwrap_or(0)),
            name if path.is_empty() => path.push_str(name),
            name => path.extend(["/", name]),
        }
    }
    Some(path)
}

/// The way from `folder` to `path`: the inverse of [`join`].
pub fn relative(folder: &str, path: &str) -> String {
    let mut from = folder.split('/').filter(|part| !part.is_empty()).peekable();
    let mut to = path.split('/').peekable();
    while from.next_if(|part| to.peek() == Some(part)).is_some() {
        to.next();
    }
    let way = from.map(|_| "..").chain(to).collect::<Vec<_>>().join("/");
    if way.is_empty() { ".".to_owned() } else { way }
}

/// Whether `path` is `folder`, or below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_path_stays_inside_the_repository() {
        for (folder, relative, expected) in [
            ("", "a/./b//c/", Some("a/b/c")),
            ("a/é", "../c", Some("a/c")),
            ("a/b", "../..", Some("")),
            ("a", "../b", Some("b")),
            ("a", "../../a", None),
            ("", "/a", None),
        ] {
            assert_eq!(join(folder, relative).as_deref(), expected, "{relative}");
        }
    }
}
