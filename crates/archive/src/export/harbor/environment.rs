//! The Dockerfile of a Harbor task. It has no way to quote a text, so it gets only plain ones.

use std::path::Path;

use runpen_host::Error;

pub const DEFAULT_IMAGE: &str = "ubuntu:24.04";
/// Where the project goes if it cannot have its recorded path.
const OTHER_PROJECT_PATH: &str = "/app";
const HARBORS_FOLDERS: [&str; 3] = ["/logs", "/solution", "/tests"];

pub fn check_image(image: &str) -> Result<(), Error> {
    if image.starts_with(|first: char| first.is_ascii_alphanumeric()) && is_plain(image) {
        return Ok(());
    }
    Err(Error::usage(format!("`{}` is not the name of an image", image.escape_debug()))
        .hint("name one as in `--image python:3.13`"))
}

/// Where the container has the project. Prompts and checks may name its `recorded` path.
pub fn project_path(recorded: &Path) -> &str {
    let is_free = recorded.is_absolute()
        && recorded.parent().is_some()
        && !HARBORS_FOLDERS.iter().any(|folder| recorded.starts_with(folder));
    recorded.to_str().filter(|path| is_free && is_plain(path)).unwrap_or(OTHER_PROJECT_PATH)
}

/// `image` has passed [`check_image`], and `project` comes from [`project_path`].
pub fn dockerfile(image: &str, project: &str, has_links: bool) -> String {
    let links = if has_links { "COPY links.sh /tmp/links.sh\nRUN sh /tmp/links.sh\n" } else { "" };
    format!(
        "FROM {image}\nCOPY project/ {project}/\nWORKDIR {project}\n{links}\
         # Install the project's tools and dependencies here, with RUN.\n"
    )
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-/:@".contains(letter))
}

#[test]
fn only_plain_texts_reach_the_dockerfile() {
    for image in ["python:3.13", "host.example:5000/team/base@sha256:0a"] {
        assert!(check_image(image).is_ok(), "{image}");
    }
    for image in ["", "a\nRUN b", "a AS b", "$BASE", "--platform"] {
        assert!(check_image(image).is_err(), "{image}");
    }
    assert_eq!(project_path(Path::new("/home/me/my-app")), "/home/me/my-app");
    for recorded in ["/a\nRUN b", "/my app", "/$HOME", "/", "relative", "/tests/a"] {
        assert_eq!(project_path(Path::new(recorded)), "/app");
    }
}
