//! Reads the user's client certificate, which the host shows in the agent's place.

use std::path::Path;
use std::process::{Command, Stdio};

use runpen_agents::ClientCertificateFiles;
use runpen_host::Machine;
use runpen_proxy::ClientCertificate;

/// `writable` are the folders that a box can write. An error is a whole warning.
pub fn load(
    files: &ClientCertificateFiles,
    machine: &Machine,
    writable: &[&Path],
) -> Result<ClientCertificate, String> {
    let read = |file: &Path| fs_err::read(file).map_err(|error| error.to_string());
    let load = || {
        let chain = read(&files.certificate)?;
        let mut key = read(&files.key)?;
        if String::from_utf8_lossy(&key).contains("ENCRYPTED") {
            key = decrypt(files, machine, writable)?;
        }
        let without_mark =
            |pem: &[u8]| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem).to_vec();
        Ok(ClientCertificate::from_pem(&without_mark(&chain), &without_mark(&key))?)
    };
    load().map_err(|problem: String| {
        format!(
            "your client certificate `{}` is not used: {problem}; check `CLAUDE_CODE_CLIENT_CERT` and `CLAUDE_CODE_CLIENT_KEY`",
            files.certificate.display()
        )
    })
}

/// OpenSSL knows each way in which it has ever encrypted a key.
fn decrypt(
    files: &ClientCertificateFiles,
    machine: &Machine,
    writable: &[&Path],
) -> Result<Vec<u8>, String> {
    let passphrase =
        files.passphrase.as_ref().ok_or("its key needs `CLAUDE_CODE_CLIENT_KEY_PASSPHRASE`")?;
    let openssl = machine.find_trusted("openssl", writable);
    let output =
        Command::new(openssl.ok_or("its key is encrypted, and `openssl` is not on your PATH")?)
            .args(["pkey", "-passin", "env:PASSPHRASE", "-in"])
            .arg(&files.key)
            .env_clear()
            .env("PASSPHRASE", passphrase.expose())
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("`openssl` cannot be run ({error})"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err("the passphrase does not open its key".into())
    }
}
