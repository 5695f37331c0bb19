//! The page as one HTML text, whose security policy lets it run its own script and load nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("../page/style.css");
/// The scripts share one scope, and `main.js` starts the page.
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("../page/dom.js"),
    include_str!("../page/source.js"),
    include_str!("../page/chart.js"),
    include_str!("../page/request.js"),
    include_str!("../page/detail.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/tabs.js"),
    include_str!("../page/main.js"),
);

/// The page that asks its server for runs.
pub fn served() -> String {
    render("self", "")
}

/// The page that holds all of its `data`, and may connect to nothing.
pub fn with_data(data: &serde_json::Value) -> String {
    // An unescaped `<` could end the script element that holds the data.
    render("none", &data.to_string().replace('<', "\\u003c"))
}

fn render(connect_src: &str, data: &str) -> String {
    let [style_hash, script_hash] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; base-uri 'none'; img-src data:; connect-src '{connect_src}'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'">
<title>runpen</title><link rel="icon" href="data:,"><style>{STYLE}</style>
<body><script type="application/json" id="data">{data}</script><script>{SCRIPT}</script></body></html>
"#
    )
}
