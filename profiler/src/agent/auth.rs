//! The token. Nothing here is `Debug`, and no error quotes it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::config::BackEndConfig;
use super::lock;
use crate::usage::UsageError;

const TOKEN_VARIABLE: &str = "PROFILER_TOKEN";
const MAX_TOKEN_BYTES: u64 = 16 << 10;

pub struct Auth {
    /// Read again for each request, since tokens are rotated. A pipe can be read only once.
    file: Option<PathBuf>,
    basic_user: Option<String>,
    last_token: Mutex<String>,
}

impl Auth {
    /// `None` if the user gave no token.
    pub fn new(config: &BackEndConfig) -> Result<Option<Self>> {
        let variable = std::env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty());
        let token = match (&config.token_file, variable) {
            (Some(path), _) => read_token(path)?,
            (None, Some(token)) => parse_token(token.as_encoded_bytes()).context(TOKEN_VARIABLE)?,
            (None, None) if config.basic_user.is_some() => {
                let fault = format!("--basic-user needs --token-file or {TOKEN_VARIABLE}");
                return Err(UsageError(fault).into());
            }
            (None, None) => return Ok(None),
        };
        if config.basic_user.as_ref().is_some_and(|user| user.contains(':')) {
            let fault = "--basic-user takes a name alone; the password goes in --token-file";
            return Err(UsageError(fault.to_owned()).into());
        }
        Ok(Some(Self {
            file: config.token_file.clone().filter(|path| path.is_file()),
            basic_user: config.basic_user.clone(),
            last_token: Mutex::new(token),
        }))
    }

    /// The `Authorization` header. While the file is being replaced, the last token serves.
    pub fn header(&self) -> String {
        let fresh = self.file.as_deref().and_then(|path| read_token(path).ok());
        let mut token = lock(&self.last_token);
        if let Some(fresh) = fresh {
            *token = fresh;
        }
        match &self.basic_user {
            Some(user) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{token}"))),
            None => format!("Bearer {token}"),
        }
    }

    pub fn last_token(&self) -> String {
        lock(&self.last_token).clone()
    }
}

fn read_token(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_TOKEN_BYTES + 1).read_to_end(&mut bytes)?;
        parse_token(&bytes)
    };
    read().with_context(|| format!("--token-file {}", path.display()))
}

fn parse_token(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() as u64 <= MAX_TOKEN_BYTES, "a token has at most 16 KiB");
    let text = String::from_utf8_lossy(bytes);
    let token = text.trim_start_matches('\u{feff}').trim();
    let token = token.strip_prefix("Bearer ").unwrap_or(token);
    ensure!(!token.is_empty(), "the token is empty");
    let is_plain = token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    ensure!(is_plain, "expected the token alone, on one line of ASCII");
    Ok(token.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_as_editors_save_them() {
        for text in ["a.b-c=", "a.b-c=\n", "\u{feff} a.b-c=\r\n\r\n", "Bearer a.b-c=\n"] {
            assert_eq!(parse_token(text.as_bytes()).unwrap(), "a.b-c=");
        }
        for text in ["", "\n", "one\ntwo", "t\0o\0k\0", &"x".repeat(20_000)] {
            assert!(parse_token(text.as_bytes()).is_err(), "{text:?}");
        }
    }
}
