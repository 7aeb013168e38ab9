//! V8's `.cpuprofile` files, and speedscope's.

use std::collections::BTreeMap;

use profiler_tests::assert_near;
use serde_json::{Value, json};

use crate::support::{Folder, number, row, rows};

const SCRIPT: &str = "\
function spin(ms) { for (const end = Date.now() + ms; Date.now() < end; ) Math.random(); }
function tally() { spin(600); }
function refund() { spin(200); }
tally(), refund();
";

#[test]
fn nodes_profile_has_its_own_totals() {
    let folder = Folder::new();
    folder.write("till.js", SCRIPT);
    folder.shell("node --cpu-prof --cpu-prof-name=till.cpuprofile --no-turbo-inlining till.js");
    let file: Value = serde_json::from_str(&folder.read("till.cpuprofile")).unwrap();
    let (nodes, samples) = (file["nodes"].as_array().unwrap(), file["samples"].as_array().unwrap());
    let mut own = BTreeMap::<_, f64>::new();
    for id in samples {
        let node = nodes.iter().find(|node| node["id"] == *id).unwrap();
        *own.entry(node["callFrame"]["functionName"].as_str().unwrap()).or_default() += 1.0;
    }

    let table = folder.run("report till.cpuprofile --limit 0");
    assert_eq!(folder.folded("till.cpuprofile").total(), samples.len() as u64);
    for (name, samples) in own.into_iter().filter(|(name, _)| !name.is_empty()) {
        let words: Vec<_> = name.split(' ').collect();
        let ours = rows(&table).into_iter().filter(|row| row[3..].starts_with(&words));
        assert_eq!(ours.map(|row| number(row[2])).sum::<f64>(), samples, "{name}\n{table}");
    }
    let [tally, refund] = ["tally", "refund"].map(|name| number(row(&table, name)[1]));
    assert_near(100.0 * tally / (tally + refund), 75.0, 10.0);
    assert!(row(&table, "spin")[4].ends_with("/till.js"), "{table}");
    let early = folder.folded("till.cpuprofile --until +0.5");
    assert!(early.mentioning("tally").total() > 0 && early.mentioning("refund").total() == 0);
    assert!(folder.run("annotate till.cpuprofile spin").contains("1  function spin(ms)"));
}

#[test]
fn our_speedscope_files_read_back() {
    for (folder, name) in [(Folder::with_fixture(), "v1.pb.gz"), (Folder::with_calls(), "v2.pb.gz")]
    {
        let flags = "--ignore woken";
        folder.run(&format!("report {name} {flags} -o out.speedscope.json"));
        let expected = folder.folded(&format!("{name} {flags}"));
        assert_eq!(folder.folded("out.speedscope.json").stacks, expected.stacks);
    }
}

fn speedscope(profiles: &Value) -> String {
    let frames = json!([{ "name": "main" }, { "name": "load" }, { "name": "save" }]);
    json!({ "shared": { "frames": frames }, "profiles": profiles }).to_string()
}

#[test]
fn sampled_and_evented_profiles_add_up_in_one_unit() {
    let event = |kind, frame, at| json!({ "type": kind, "frame": frame, "at": at });
    let events =
        [event("O", 0, 1.0), event("O", 2, 1.001), event("C", 2, 1.005), event("C", 0, 1.005)];
    let text = speedscope(&json!([
        { "type": "sampled", "name": "a", "unit": "milliseconds", "samples": [[0, 1], [0, 2]], "weights": [4.5, 0.5] },
        { "type": "evented", "name": "b", "unit": "seconds", "events": events },
    ]));
    let table = Folder::with_folded(text).run("report in.folded");
    assert!(table.contains("# 10.0 ms"), "{table}");
    let shares = ["main", "load", "save"].map(|name| row(&table, name)[0]);
    assert_eq!(shares, ["10.00%", "45.00%", "45.00%"]);
}

#[test]
fn damaged_json_is_refused_with_its_cause() {
    let node =
        |id, child| json!({ "id": id, "callFrame": { "functionName": "f" }, "children": [child] });
    let sampled =
        |samples, weights| speedscope(&json!([{ "samples": samples, "weights": weights }]));
    for (text, message) in [
        (r#"{"nodes": [{"id": 1, "#.to_owned(), "its JSON is damaged or cut short"),
        (r#"{"traceEvents": []}"#.to_owned(), "only speedscope's files and V8's .cpuprofile"),
        (json!({ "nodes": [node(1, 2)] }).to_string(), "it has no node 2"),
        (json!({ "nodes": [node(1, 2), node(2, 1)], "samples": [1] }).to_string(), "deeper than"),
        (sampled(json!([[7]]), json!([1])), "there is no frame 7"),
        (sampled(json!([[0]]), json!([])), "differ in number"),
        (sampled(json!([[0]]), json!([-1])), "is negative"),
        (sampled(json!([vec![0; 32_769]]), json!([1])), "deeper than the limit of 32,768"),
    ] {
        Folder::with_folded(text).expect("report in.folded", 1, message);
    }
    let folder = Folder::with_folded(r#"{"nodes": ["#);
    folder.shell("truncate -s 257M in.folded");
    folder.expect("report in.folded", 1, "it is larger than the limit of 256.00 MiB");
}
