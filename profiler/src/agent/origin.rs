//! Where a sample comes from: its service, container, pod and unit, all read from the cgroup path.

use std::collections::BTreeMap;

use crate::profile::{Profile, Sample, Thread};

const CONTAINER_ID_LEN: usize = 64;
/// The service of samples whose process is not known, such as lost ones.
const UNKNOWN_SERVICE: &str = "unknown";

/// The service, container and pod that a thread belongs to. A field that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin<'a> {
    pub service: &'a str,
    pub cgroup: &'a str,
    pub container_id: &'a str,
    pub pod_uid: String,
    pub unit: &'a str,
}

impl<'a> Origin<'a> {
    /// Reads the origin from the thread's cgroup. Where groups nest, the innermost wins.
    pub fn of(thread: &'a Thread) -> Self {
        let mut origin = Self { cgroup: &thread.cgroup, ..Self::default() };
        for group in thread.cgroup.split('/') {
            if let Some(uid) = pod_uid(group) {
                origin.pod_uid = uid;
            }
            if let Some(id) = container_id(group) {
                // A service above a container is its runtime.
                (origin.container_id, origin.service) = (id, "");
            }
            if let Some((name, kind @ ("service" | "scope"))) = group.rsplit_once('.') {
                origin.unit = group;
                origin.service = if kind == "service" { before(name, '@') } else { "" };
            }
        }
        if origin.service.is_empty() {
            // Kernel threads have names like `kworker/3:1`.
            origin.service = before(&thread.comm, '/');
        }
        if origin.service.is_empty() {
            origin.service = UNKNOWN_SERVICE;
        }
        origin
    }

    /// Sorts `samples` of `window` by origin. With `service`, all belong to that one.
    pub fn group(
        window: &'a Profile,
        samples: &[Sample],
        service: Option<&'a str>,
    ) -> BTreeMap<Self, Vec<Sample>> {
        let mut by_thread = samples.to_vec();
        by_thread.sort_by_key(|sample| sample.thread);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for samples in by_thread.chunk_by(|a, b| a.thread == b.thread) {
            let mut origin = Self::of(&window[samples[0].thread]);
            origin.service = service.unwrap_or(origin.service);
            groups.entry(origin).or_default().extend(samples);
        }
        groups
    }
}

fn before(text: &str, separator: char) -> &str {
    text.split_once(separator).map_or(text, |(start, _)| start)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Finds the id in `ID`, `docker-ID.scope` or `SLICE:cri-containerd:ID`. conmon's group has an id
/// too, but it holds the container's monitor and not the container.
fn container_id(group: &str) -> Option<&str> {
    let id = group.split(['-', '.', ':']).find(|id| id.len() == CONTAINER_ID_LEN && is_hex(id));
    id.filter(|_| !group.contains("conmon-"))
}

/// Finds the UID in `podUID` or `kubepods-burstable-podUID.slice`, where `_` stands for `-`.
fn pod_uid(group: &str) -> Option<String> {
    let uid = before(group.rsplit_once("pod")?.1, '.').replace('_', "-");
    // A static pod has a hash, with no dashes.
    let digits = uid.replace('-', "");
    (digits.len() == 32 && is_hex(&digits)).then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    const UID: &str = "12345678-9abc-4def-8123-456789abcdef";

    /// The service, container, pod and unit.
    fn origin(comm: &str, cgroup: &str) -> String {
        let cgroup = cgroup.replace("U_ID", &UID.replace('-', "_"));
        let cgroup = cgroup.replace("UID", UID).replace("ID", ID).into();
        let thread = Thread { comm: comm.into(), cgroup, ..Thread::default() };
        let Origin { service, container_id, pod_uid, unit, .. } = Origin::of(&thread);
        format!("{service}|{container_id}|{pod_uid}|{unit}").replace(ID, "ID").replace(UID, "UID")
    }

    #[test]
    fn layouts_of_systemd_and_the_container_runtimes() {
        for (cgroup, expected) in [
            ("/", "app|||"),
            ("/system.slice/ssh.service", "ssh|||ssh.service"),
            ("/system.slice/system-db.slice/db@15-main.service/sub", "db|||db@15-main.service"),
            ("/user.slice/user-7.slice/session-2.scope", "app|||session-2.scope"),
            ("/user.slice/user@7.service/app.slice/web.service", "web|||web.service"),
            ("/user.slice/user@7.service/app.slice/term.scope", "app|||term.scope"),
            ("/docker/ID", "app|ID||"),
            ("/docker/ID/system.slice/web.service", "web|ID||web.service"),
            ("/system.slice/docker-ID.scope", "app|ID||docker-ID.scope"),
            ("/machine.slice/libpod-ID.scope/container", "app|ID||libpod-ID.scope"),
            ("/machine.slice/libpod-conmon-ID.scope", "app|||libpod-conmon-ID.scope"),
            ("/kubepods/burstable/podUID/ID", "app|ID|UID|"),
            ("/kubepods.slice/kubepods-podU_ID.slice/crio-ID.scope", "app|ID|UID|crio-ID.scope"),
            ("/../../kubepods-burstable-podU_ID.slice/ID", "app|ID|UID|"),
            (
                "/system.slice/containerd.service/kubepods-podU_ID.slice:cri-containerd:ID",
                "app|ID|UID|containerd.service",
            ),
            (
                "/kubepods/pod0123456789abcdef0123456789abcdef",
                "app||0123456789abcdef0123456789abcdef|",
            ),
            ("/podcast/.service", "app|||.service"),
        ] {
            assert_eq!(origin("app", cgroup), expected, "{cgroup}");
        }
    }

    #[test]
    fn kernel_workers_and_unknown_processes() {
        assert_eq!(origin("kworker/3:1", "/"), "kworker|||");
        assert_eq!(origin("", ""), "unknown|||");
    }
}
