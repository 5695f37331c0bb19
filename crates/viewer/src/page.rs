//! The page as one text, which may run its own script and load nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("../page/style.css");
/// They share one scope, and `main.js` starts it all.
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

/// With `data`, it asks no server.
pub fn page(data: Option<&serde_json::Value>) -> String {
    let [style, script] = [STYLE, SCRIPT].map(|it| BASE64_STANDARD.encode(Sha256::digest(it)));
    let reach = if data.is_some() { "none" } else { "self" };
    let data = data.map(|it| it.to_string().replace('<', "\\u003c")).unwrap_or_default();
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; base-uri 'none'; img-src data:; connect-src '{reach}'; style-src 'sha256-{style}'; script-src 'sha256-{script}'">
<title>runpen</title><link rel="icon" href="data:,"><style>{STYLE}</style>
<body><script type="application/json" id="data">{data}</script><script>{SCRIPT}</script></body></html>
"#
    )
}
