//! The certificate authorities that HTTPS trusts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ureq::tls::{PemItem, RootCerts};

const SYSTEM_CA_FILES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// Takes the trusted roots from the user's file, else the system's, else those built in.
pub fn root_certs(ca_file: Option<&Path>) -> Result<RootCerts> {
    let variable = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty());
    let Some(path) = ca_file.map(PathBuf::from).or(variable.map(PathBuf::from)) else {
        let system = SYSTEM_CA_FILES.iter().find_map(|path| read_certs(Path::new(path)).ok());
        return Ok(system.unwrap_or(RootCerts::WebPki));
    };
    read_certs(&path).with_context(|| format!("cannot read certificates from {}", path.display()))
}

fn read_certs(path: &Path) -> Result<RootCerts> {
    let pem = std::fs::read(path)?;
    let mut certs = Vec::new();
    for item in ureq::tls::parse_pem(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)) {
        if let PemItem::Certificate(cert) = item.ok().context("the PEM text is damaged")? {
            certs.push(cert);
        }
    }
    ensure!(!certs.is_empty(), "expected PEM text, with -----BEGIN CERTIFICATE-----");
    Ok(RootCerts::new_with_certs(&certs))
}
