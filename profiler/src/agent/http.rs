//! Posts to a back end. No message from here holds a token, a header's value or a URL's query.

use std::fmt::Display;
use std::io::Read;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use ureq::http::header::{AUTHORIZATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use ureq::tls::TlsConfig;
use ureq::unversioned::transport::DefaultConnector;

use super::auth::Auth;
use super::config::BackEndConfig;
use super::resolver::CachingResolver;
use super::sink::Outcome;
use crate::tls::root_certs;
use crate::usage::UsageError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 64 << 10;
const MAX_QUOTED_CHARS: usize = 300;
/// A shorter value is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

/// Posts to one back end, and displays as its URL.
pub struct Client {
    agent: ureq::Agent,
    url: Uri,
    headers: HeaderMap,
    auth: Option<Arc<Auth>>,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Option<Duration>,
    /// What the request held that must not be logged, should the server repeat it.
    secrets: Vec<String>,
}

impl Client {
    pub fn new(url: Uri, config: &BackEndConfig, auth: Option<Arc<Auth>>) -> Result<Self> {
        let headers: HeaderMap =
            config.headers.iter().map(|text| header(text)).collect::<Result<_, _>>()?;
        if auth.is_some() && headers.contains_key(AUTHORIZATION) {
            let fault = "give either a token or an Authorization header, not both";
            return Err(UsageError(fault.to_owned()).into());
        }
        let is_tls = url.scheme_str() == Some("https");
        let mut tls = TlsConfig::builder();
        if is_tls || config.ca_file.is_some() {
            tls = tls.root_certs(root_certs(config.ca_file.as_deref())?);
        }
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("profiler/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect would turn the POST into a GET, or hand the headers to another host.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT));
        let (connector, resolver) = (DefaultConnector::default(), CachingResolver::default());
        let agent = ureq::Agent::with_parts(config.build(), connector, resolver);
        let client = Self { agent, url, headers, auth };
        if client.auth.is_some() && !is_tls && !is_loopback(&client.url) {
            log::warn!("{client}: the token travels unencrypted; use https://");
        }
        Ok(client)
    }

    /// The error is the outcome of a request that got no answer.
    pub fn post(
        &self,
        query: &str,
        content: &[(HeaderName, &'static str)],
        body: &[u8],
    ) -> Result<Answer, Outcome> {
        let separator = match (query, self.url.query()) {
            ("", _) => "",
            (_, Some(_)) => "&",
            (_, None) => "?",
        };
        let mut request = self.agent.post(format!("{}{separator}{query}", self.url));
        let mut secrets = Vec::new();
        for (name, value) in &self.headers {
            request = request.header(name, value);
            secrets.extend(value.to_str().ok().and_then(last_word));
        }
        let own_query = self.url.query().unwrap_or_default().split('&');
        secrets.extend(own_query.filter_map(|pair| Some(pair.split_once('=')?.1.to_owned())));
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        if let Some(auth) = &self.auth {
            let value = auth.header();
            secrets.extend([auth.last_token()].into_iter().chain(last_word(&value)));
            request = request.header(AUTHORIZATION, value);
        }
        for (name, value) in content {
            request = request.header(name, *value);
        }
        let mut response = request.send(body).map_err(unanswered)?;
        let retry_after = (response.headers().get(RETRY_AFTER))
            .and_then(|value| retry_after(value.to_str().ok()?, SystemTime::now()));
        let mut body = Vec::new();
        // The status stands even if the body breaks off; a retry could duplicate the profile.
        let _ = response.body_mut().as_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut body);
        Ok(Answer { status: response.status(), body, retry_after, secrets })
    }
}

impl Display for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let url = self.url.to_string();
        f.write_str(url.split_once('?').map_or(&url, |(start, _)| start))
    }
}

impl Answer {
    /// The server's `message`, fit for the log.
    pub fn quote(&self, message: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "[hidden]");
        let message = self.secrets.iter().fold(message.to_owned(), hide);
        let words: Vec<_> = message.split_whitespace().collect();
        words.join(" ").chars().take(MAX_QUOTED_CHARS).collect()
    }

    /// The outcome of a status other than success.
    pub fn failure(&self, is_transient: bool, message: &str) -> Outcome {
        let mut why = format!("HTTP {}", self.status);
        if !message.trim().is_empty() {
            why = format!("{why}: {}", self.quote(message));
        }
        why += match self.status.as_u16() {
            300..=399 => " (redirects are not followed: give the final URL)",
            401 | 403 => " (check the token and --header)",
            404 => " (check the URL, and that the server accepts profiles)",
            _ => "",
        };
        if is_transient {
            Outcome::Retry { after: self.retry_after, why }
        } else {
            Outcome::Refused(why)
        }
    }
}

/// The URL of `api_path` under `base`, which may already end in it.
pub fn endpoint(flag: &str, base: &str, api_path: &str) -> Result<Uri, UsageError> {
    let fault = |fault| UsageError(format!("{flag}: {fault}"));
    let malformed = || fault("expected a URL, such as http://HOST:PORT or https://HOST/PREFIX");
    let uri: Uri = base.trim().parse().map_err(|_| malformed())?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        return Err(malformed());
    };
    if authority.as_str().contains('@') {
        return Err(fault("others can see a password in a URL; use --basic-user and --token-file"));
    }
    if authority.host().is_empty() || (uri.port().is_none() && authority != authority.host()) {
        return Err(malformed());
    }
    let path = uri.path().trim_end_matches('/');
    let prefix = path.strip_suffix(api_path).unwrap_or(path);
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{scheme}://{authority}{prefix}{api_path}{query}").parse().map_err(|_| malformed())
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Parses `Name: value` as for curl, or `Name=value` as in OpenTelemetry's settings.
fn header(text: &str) -> Result<(HeaderName, HeaderValue), UsageError> {
    let parse =
        |(name, value): (&str, &str)| name.trim().parse().ok().zip(value.trim().parse().ok());
    let (name, value): (HeaderName, _) = (text.split_once([':', '=']).and_then(parse))
        .ok_or_else(|| UsageError("--header: expected 'Name: value', on one line".to_owned()))?;
    if ["content-type", "content-length", "content-encoding", "transfer-encoding"]
        .contains(&name.as_str())
    {
        return Err(UsageError(format!("--header: the agent sets {name} itself")));
    }
    Ok((name, value))
}

/// The credentials in a value such as `Bearer TOKEN`.
fn last_word(value: &str) -> Option<String> {
    value.split_whitespace().last().map(str::to_owned)
}

fn unanswered(error: ureq::Error) -> Outcome {
    let mut why = match error {
        ureq::Error::Io(error) => error.to_string(),
        // These errors quote the request, which can hold secrets.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the request is malformed".to_owned(),
        other => other.to_string(),
    };
    if why.contains("UnknownIssuer") {
        why += " (to trust a private certificate authority, use --ca-file)";
    }
    Outcome::Retry { after: None, why }
}

/// Parses a `Retry-After` header, which holds seconds or a date.
fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(now).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints() {
        for (base, url) in [
            ("http://host:4040", "http://host:4040/ingest"),
            ("http://[::1]:4040/", "http://[::1]:4040/ingest"),
            ("https://host/prefix/ingest/", "https://host/prefix/ingest"),
            ("https://host/prefix?tenant=a", "https://host/prefix/ingest?tenant=a"),
        ] {
            assert_eq!(endpoint("--x", base, "/ingest").unwrap(), url);
        }
        for base in ["", "host:4040", "grpc://host", "http://", "http://:1", "http://host:99999"] {
            assert!(endpoint("--x", base, "/ingest").is_err(), "{base}");
        }
    }

    #[test]
    fn retry_after_in_both_forms() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:00 GMT").unwrap();
        let seconds = |value| retry_after(value, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:49:37 GMT"), Some(37));
        assert_eq!(["Sun, 06 Nov 1994 08:00:00 GMT", "-1", "soon"].map(seconds), [None; 3]);
    }
}
