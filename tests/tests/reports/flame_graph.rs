//! The SVG's markup. Its script is tested in a browser, in `profiler/page/test`.

use std::collections::BTreeSet;

use profiler_tests::assert_near;

use crate::support::{Folder, boxes};

/// Also checks that it is well-formed.
fn draw(folded: impl AsRef<[u8]>) -> String {
    Folder::with_folded(folded)
        .shell("$PROFILER report in.folded -o out.svg; xmllint --noout --nonet --huge out.svg; cat out.svg")
}

#[test]
fn boxes_are_as_wide_as_their_share() {
    let svg = draw("app;main;sixty 60\napp;main;thirty 30\napp;main 10\n");
    for (name, percent) in [("all", 100.0), ("main", 100.0), ("sixty", 60.0), ("thirty", 30.0)] {
        assert_near(boxes(&svg, name)[0].percent, percent, 0.001);
    }
    assert_eq!(boxes(&svg, "sixty")[0].title, "sixty (60 samples, 60.00%)");
}

#[test]
fn colours_tell_kinds_apart_and_do_not_depend_on_the_rest() {
    let svg = draw("f;f_[i];f_[j];f_[k];[truncated: too deep] 1\n");
    let drawn = boxes(&svg, "f").into_iter().chain(boxes(&svg, "[truncated: too deep]"));
    assert_eq!(drawn.map(|it| it.colour).collect::<BTreeSet<_>>().len(), 5);
    assert_eq!(boxes(&draw("a;b;f 7\nc 2\n"), "f")[0].colour, boxes(&svg, "f")[0].colour);
}

#[test]
fn on_and_off_cpu_towers_differ_in_colour() {
    let svg = draw("main;compute;shared 250\nmain;nap;shared;schedule_[k];[sleeping] 750\n");
    let warmth = |name| boxes(&svg, name).iter().map(|it| it.warmth()).collect::<Vec<_>>();
    assert!(warmth("compute")[0] > 50 && warmth("nap")[0] < -50 && warmth("schedule")[0] < -50);
    assert!(
        matches!(warmth("shared")[..], [nap, compute] if nap < -50 && compute > 50),
        "{:?}",
        warmth("shared")
    );
    assert!(warmth("main")[0].abs() < 20);
    assert_eq!(boxes(&svg, "nap")[0].title, "nap (750 µs, 75.00%)");
}

#[test]
fn hostile_names_stay_text() {
    let svg = draw(b"<script>&]]>;\x1b[2J\x01;caf\xe9;--;worker 1 5\n");
    for name in
        ["&lt;script&gt;&amp;]]&gt;", "\u{fffd}[2J\u{fffd}", "caf\u{fffd}", "--", "worker 1"]
    {
        assert_eq!(boxes(&svg, name)[0].title, format!("{name} (5 samples, 100.00%)"));
    }
}

#[test]
fn an_empty_profile_says_so() {
    assert!(draw("").contains(">No samples<"));
}

#[test]
fn a_huge_graph_keeps_its_widest_boxes_and_stays_small() {
    let towers = (0..2000).map(|index| format!("main;f{index};{} 1\n", ["deeper"; 60].join(";")));
    let svg = draw(towers.collect::<String>() + "main;hot;a;b;c;leaf 2000\n");
    assert!(svg.len() < 14 << 20 && svg.contains("are left out"));
    assert_near(boxes(&svg, "leaf")[0].percent, 50.0, 0.001);
    assert_eq!(boxes(&svg, "f1999").len(), 1);
}
