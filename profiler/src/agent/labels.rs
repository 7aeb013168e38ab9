//! The labels that a back end gets with each profile.

use std::collections::BTreeMap;

use anyhow::Result;

use super::config::BackEndConfig;
use super::origin::Origin;
use crate::usage::UsageError;

/// Pyroscope allows a series 30 labels by default. The rest are ours and the server's own.
const MAX_CUSTOM_LABELS: usize = 16;
const MAX_LABEL_BYTES: usize = 1024;

/// Each protocol's names for the service, host, cgroup, container, pod and unit.
pub type Keys = [&'static str; 6];
pub const PYROSCOPE_KEYS: Keys =
    ["service_name", "host", "cgroup", "container_id", "pod_uid", "systemd_unit"];
pub const OTLP_KEYS: Keys = [
    "service.name",
    "host.name",
    "process.linux.cgroup",
    "container.id",
    "k8s.pod.uid",
    "systemd.unit",
];

#[derive(Clone)]
pub struct Labels {
    /// Overrides each sample's own.
    pub service: Option<String>,
    host: String,
    custom: BTreeMap<String, String>,
}

impl Labels {
    pub fn new(config: &BackEndConfig) -> Result<Self, UsageError> {
        let mut custom = BTreeMap::new();
        for label in &config.labels {
            let fault = |fault| UsageError(format!("--label {label}: {fault}"));
            let (key, value) = parse(label).map_err(fault)?;
            if custom.insert(key.to_owned(), value.to_owned()).is_some() {
                return Err(fault("this key is given twice"));
            }
        }
        if custom.len() > MAX_CUSTOM_LABELS {
            return Err(UsageError(format!("--label: at most {MAX_CUSTOM_LABELS} labels fit")));
        }
        let name = |flag, name: &Option<String>| {
            let checked = name.as_deref().map(check_value).transpose();
            checked.map_err(|fault| UsageError(format!("{flag}: {fault}"))).map(|_| name.clone())
        };
        let kernel_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self {
            service: name("--service", &config.service)?,
            host: name("--host-name", &config.host_name)?.unwrap_or_else(kernel_name),
            custom,
        })
    }

    /// All that is known of `origin`, then the user's labels.
    pub fn of<'a>(
        &'a self,
        origin: &'a Origin<'_>,
        keys: Keys,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let Origin { service, cgroup, container_id, pod_uid, unit } = origin;
        let values: [&str; 6] = [service, &self.host, cgroup, container_id, pod_uid, unit];
        (keys.into_iter().zip(values))
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key, &value[..value.floor_char_boundary(MAX_LABEL_BYTES)]))
            .chain(self.custom.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }
}

/// Pyroscope's label syntax has no escapes.
pub fn is_syntax(c: char) -> bool {
    matches!(c, ',' | '{' | '}') || c.is_control()
}

fn parse(label: &str) -> Result<(&str, &str), &'static str> {
    let (key, value) = label.split_once('=').ok_or("expected KEY=VALUE, such as env=prod")?;
    let (key, value) = (key.trim(), value.trim());
    if !key.starts_with(|c: char| c.is_ascii_alphabetic())
        || !key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
        || key.len() > MAX_LABEL_BYTES
    {
        return Err("a key is a letter, then letters, digits, '_' and '.'");
    }
    let is_ours = |index: usize| key == PYROSCOPE_KEYS[index] || key == OTLP_KEYS[index];
    match (0..OTLP_KEYS.len()).find(|&index| is_ours(index)) {
        Some(0) => Err("use --service to name the service"),
        Some(1) => Err("use --host-name to name the host"),
        Some(_) => Err("the agent sets this label itself"),
        None => check_value(value).map(|()| (key, value)),
    }
}

fn check_value(value: &str) -> Result<(), &'static str> {
    if value.trim().is_empty() {
        Err("the value is empty")
    } else if value.len() > MAX_LABEL_BYTES {
        Err("a value has at most 1,024 bytes")
    } else if value.contains(is_syntax) {
        Err("a value cannot hold ',', '{', '}' or control characters")
    } else {
        Ok(())
    }
}
