//! A real server, judged by its own statistics.

use profiler_tests::{Redis, succeed};

use crate::support::*;

#[test]
fn what_it_is_filled_with_agrees_with_its_used_memory() {
    let (redis, saved) = (Redis::start(), Saved::new());
    let used = || -> u64 {
        let info = redis.ask("info memory");
        info.lines().find_map(|it| it.strip_prefix("used_memory:")).unwrap().parse().unwrap()
    };
    let before = used();
    let live = saved.start(&["-c4096"], &redis.server);
    let fill = "-q -t set -n 60000 -r 100000000 -d 500 -P 16";
    succeed(&mut redis.client("redis-benchmark", fill));
    let growth = used() - before;
    let held = stop(live).folded;
    assert!(growth > 25 * MIB, "{growth}");
    println!("used_memory grew by {growth}, and the profile holds {}", held.total());
    assert_within(15, &held, "redis-server", growth);
    held.assert_at_least(90.0, "main;aeMain;*;readQueryFromClient");
}
