//! The page as one HTML text, whose security policy lets it run its own script and load nothing.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::bundle::{SCRIPT, STYLE};

/// The page that asks its server for runs.
pub fn served() -> String {
    before_data("self") + &after_data()
}

/// Writes the page that holds all of its data, and may connect to nothing. `write_data` writes that as JSON.
pub fn write_with_data(
    out: &mut dyn Write,
    write_data: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(before_data("none").as_bytes())?;
    write_data(&mut JsonInScript(out))?;
    out.write_all(after_data().as_bytes())
}

/// Escapes each `<` of the JSON that passes, since one could end the script element that holds it.
struct JsonInScript<'a>(&'a mut dyn Write);

impl Write for JsonInScript<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        for (index, part) in json.split(|byte| *byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(b"\\u003c")?;
            }
            self.0.write_all(part)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn after_data() -> String {
    format!("</script><script>{}</script></body></html>\n", *SCRIPT)
}

fn before_data(connect_src: &str) -> String {
    let [style_hash, script_hash] =
        [STYLE, SCRIPT.as_str()].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; base-uri 'none'; img-src data:; connect-src '{connect_src}'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'">
<title>runpen</title><link rel="icon" href="data:,"><style>{STYLE}</style>
<body><script type="application/json" id="data">"#
    )
}
