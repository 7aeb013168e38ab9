//! The session and the assembler, with this thread standing in for the kernel's side.

use std::time::Duration;

use bytemuck::Zeroable;
use profiler_common::count::{Count, CountKey};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;

use super::*;
use crate::batch::RawStack;
use crate::config::{Detail, Naming, Targets};
use crate::profile::Meta;

const SECOND_NS: u64 = 1_000_000_000;

fn config() -> Config {
    Config {
        targets: Targets::default(),
        mode: Default::default(),
        event: Default::default(),
        pace: None,
        default_hertz: None,
        sample_type: None,
        min_wait: None,
        calls: vec![],
        slower_than: None,
        wakers: false,
        hides_idle: false,
        buffer_bytes: None,
        risks_lockup: false,
        stacks: Default::default(),
        unwind: Default::default(),
        reads_runtimes: true,
        group_by: Default::default(),
        detail: Detail::Threads,
        drain_interval: Duration::from_secs(1),
        slicing: None,
        is_cut_often: false,
        naming: Naming { lines: false, inlined: false, debug_dirs: vec![], debug_memory_bytes: 0 },
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn batch(end_ns: u64, samples: &[(u64, Option<Reason>)]) -> Batch {
    let entry = |&(count, flaw): &(u64, Option<Reason>)| {
        let id = StackId(flaw.map_or(0, |reason| reason as u64));
        let stack = Arc::new(RawStack::bare(id, flaw));
        (CountKey::zeroed(), Count { count, weight: count, ..Count::zeroed() }, stack)
    };
    Batch { end_ns, counts: samples.iter().map(entry).collect(), ..Batch::default() }
}

/// A session whose collector answers each request with the next group of batches.
fn session_with(groups: Vec<Vec<Batch>>) -> Session {
    let (session, links) = Session::new("a test".into()).unwrap();
    let (sender, batches) = mpsc::sync_channel(MAX_UNNAMED_DRAINS);
    session
        .assemble(config(), sources::of(&config()).unwrap(), Meta::default(), |_| None, 0, batches)
        .unwrap();
    let collect = move || {
        for (mut group, request) in groups.into_iter().zip(&links.requests) {
            assert_eq!(rustix::io::read(&*links.doorbell, &mut [0; 8]), Ok(8));
            let last = group.last_mut().unwrap();
            assert_eq!(request.is_last, last.admitted.is_some());
            last.reply = Some(request.reply);
            group.into_iter().for_each(|batch| sender.send(batch).unwrap());
        }
    };
    spawn("collector", collect).unwrap();
    session
}

#[test]
fn cuts_share_out_the_batches_with_no_gap_and_no_overlap() {
    let first = vec![batch(SECOND_NS, &[(5, None)]), batch(2 * SECOND_NS, &[(2, None)])];
    let flawed = [(1, None), (2, Some(Reason::TooDeep)), (3, Some(Reason::CountsFull))];
    let last = Batch { admitted: Some(13), ..batch(5 * SECOND_NS, &flawed) };
    let session = session_with(vec![first, vec![last]]);

    let profiles = [block_on(session.cut()).unwrap(), block_on(session.finish()).unwrap()];
    let figures = profiles.each_ref().map(|Profile { meta, accounting: it, .. }| {
        [meta.duration.as_secs(), it.samples, it.whole, it.truncated, it.lost]
    });
    assert_eq!(figures, [[2, 7, 7, 0, 0], [3, 6, 1, 2, 3]]);
    let Progress { samples, admitted, .. } = session.progress();
    assert_eq!([samples, admitted].map(|count| count.load(Relaxed)), [13, 13]);
}

#[test]
fn a_sample_that_never_arrived_shows_against_the_kernels_count() {
    let session = session_with(vec![vec![Batch { admitted: Some(6), ..batch(1, &[(5, None)]) }]]);
    assert_eq!(block_on(session.finish()).unwrap().accounting.samples, 5);
    assert_eq!(session.progress().admitted.load(Relaxed), 6);
}

#[test]
fn a_collector_that_has_failed_ends_every_wait() {
    let (session, links) = Session::new(String::new()).unwrap();
    drop(links);
    block_on(session.targets_gone());
    let error = block_on(session.finish()).err().unwrap();
    assert_eq!(error.to_string(), "the recording stopped early");
}

#[test]
fn what_came_before_a_failure_is_handed_over_once() {
    let (session, links) = Session::new(String::new()).unwrap();
    let (sender, batches) = mpsc::sync_channel(1);
    session
        .assemble(config(), sources::of(&config()).unwrap(), Meta::default(), |_| None, 0, batches)
        .unwrap();
    sender.send(batch(SECOND_NS, &[(5, None)])).unwrap();
    drop((sender, links));
    assert_eq!(block_on(session.finish()).unwrap().accounting.samples, 5);
    assert!(session.check().is_err() && block_on(session.cut()).is_err());
}

#[test]
fn dropping_the_session_wakes_the_collector_and_hurries_naming() {
    let (session, links) = Session::new(String::new()).unwrap();
    let hurry = session.hurry.clone();
    drop(session);
    assert_eq!(rustix::io::read(&*links.doorbell, &mut [0; 8]), Ok(8));
    assert!(matches!(links.requests.try_recv(), Err(mpsc::TryRecvError::Disconnected)));
    assert!(hurry.load(Relaxed));
}
