//! How functions, files and processes are spelled wherever they are shown.

use super::{FrameKind, Function};
use crate::text::printable;

const NAME_WIDTH: usize = 100;
const JVM_EXTENSIONS: [&str; 7] = ["java", "kt", "kts", "scala", "groovy", "gradle", "clj"];

impl Function {
    /// The printable name, as in `main`, `main (app.c:9)` or `Till.tally (shop/till.py)`. A `line`
    /// of 0 is left out.
    pub fn shown_name(&self, line: u32) -> String {
        let name = &self.name;
        match (self.script_file(), line) {
            (None, 0) => shown_name(name),
            (None, _) => shown_name(&format!("{name} ({}:{line})", file_name(&self.source_file))),
            (Some(file), 0) => shown_name(&format!("{name} ({file})")),
            (Some(file), _) => shown_name(&format!("{name} ({file}:{line})")),
        }
    }

    /// The short path of a script function's file. It is part of the function's name, since many
    /// files of one program have a `main` or a `<module>`. A JVM's method has its class instead.
    pub fn script_file(&self) -> Option<&str> {
        let extension = self.source_file.rsplit('.').next().unwrap_or_default();
        let has_file = self.kind == FrameKind::Script
            && !self.source_file.is_empty()
            && !JVM_EXTENSIONS.contains(&extension);
        has_file.then(|| short_path(&self.source_file))
    }
}

/// Drops the part of a script's path that only says where it is installed.
fn short_path(path: &str) -> &str {
    let slashes = || path.rmatch_indices('/').map(|(at, _)| at);
    let extension = path.rsplit('.').next().unwrap_or_default();
    let cut = match slashes().find(|&at| is_import_root(&path[..at], extension)) {
        Some(root_end) => Some(root_end),
        None if path.starts_with('/') => slashes().nth(1),
        // A relative path is short already, and `<string>` is no path.
        None => None,
    };
    cut.map_or(path, |at| &path[at + 1..])
}

/// Whether the runtime of files with this extension imports packages from `folder`.
fn is_import_root(folder: &str, extension: &str) -> bool {
    let mut names = folder.rsplit('/');
    match (names.next(), names.next()) {
        (Some("site-packages" | "dist-packages" | "node_modules"), _) => true,
        (Some("vendor"), _) => extension == "php",
        (Some("gems"), _) => extension == "rb",
        (Some("perl5" | "core_perl" | "site_perl" | "vendor_perl"), _) => extension == "pm",
        (Some(version), Some("ruby" | "perl" | "perl5")) => {
            matches!(extension, "rb" | "pm") && version.starts_with(char::is_numeric)
        }
        (Some(name), Some("lib" | "lib64")) => (name.strip_prefix("python3."))
            .is_some_and(|minor| minor.strip_suffix('t').unwrap_or(minor).parse::<u8>().is_ok()),
        _ => false,
    }
}

pub(super) fn shown_name(name: &str) -> String {
    match printable(name).trim() {
        "" => "[unknown]".to_owned(),
        name => name.to_owned(),
    }
}

/// Cuts a name that would fill a line of a summary.
pub fn shortened(name: &str) -> String {
    match name.char_indices().nth(NAME_WIDTH) {
        Some((cut, _)) => format!("{}…", &name[..cut]),
        None => name.to_owned(),
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Joins a name and an id, as in `postgres-4242`. An id of 0 is not known, and is left out.
pub(super) fn with_id(name: &str, id: u32) -> String {
    if id == 0 { name.to_owned() } else { format!("{name}-{id}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_paths() {
        for (path, short) in [
            ("/srv/app/shop/till.py", "shop/till.py"),
            ("/app/till.py", "app/till.py"),
            ("/till.py", "/till.py"),
            ("/venv/lib/python3.12/site-packages/django/core/wsgi.py", "django/core/wsgi.py"),
            ("/usr/lib/python3/dist-packages/six.py", "six.py"),
            ("/usr/lib/python3.11/concurrent/futures/thread.py", "concurrent/futures/thread.py"),
            ("/opt/lib/python3.14t/threading.py", "threading.py"),
            ("/usr/lib64/python3.9/queue.py", "queue.py"),
            ("/srv/my-site-packages/a/b/c.py", "b/c.py"),
            ("/usr/lib/python3.x/a/b/c.py", "b/c.py"),
            ("venv/lib/python3.8/site-packages/a.py", "a.py"),
            ("django/core/wsgi.py", "django/core/wsgi.py"),
            ("/srv/node_modules/a/node_modules/@b/c/lib/d.js", "@b/c/lib/d.js"),
            ("node:internal/fs/utils", "node:internal/fs/utils"),
            ("/usr/lib/ruby/3.1.0/rdoc/markup/parser.rb", "rdoc/markup/parser.rb"),
            ("/var/lib/gems/3.1.0/gems/rack-3.0.8/lib/rack.rb", "rack-3.0.8/lib/rack.rb"),
            ("/usr/share/perl/5.36/Pod/Simple/BlackBox.pm", "Pod/Simple/BlackBox.pm"),
            ("/srv/shop/vendor/twig/twig/src/Lexer.php", "twig/twig/src/Lexer.php"),
            ("<string>", "<string>"),
            ("<frozen importlib._bootstrap>", "<frozen importlib._bootstrap>"),
        ] {
            assert_eq!(short_path(path), short);
            assert_eq!(short_path(short), short, "folded text must read back as it was written");
        }
    }
}
