//! Every name is readable, whichever compiler wrote it.

use profiler_tests::{HIGH_RATE, Workload, record};

/// Records a program with a function for each symbol, and asserts that it has the name beside it.
#[track_caller]
fn assert_named(pairs: &[(&str, &str)]) {
    let functions = pairs.iter().enumerate().map(|(at, pair)| format!("F({at}, {:?})", pair.0));
    let flag = format!("-DFUNCTIONS={}", String::from_iter(functions));
    let folded = record(&["--", Workload::c("names/relabelled.c", &[&flag]).path()]).folded;
    for (_, name) in pairs {
        folded.assert_at_least(50.0 / pairs.len() as f64, &format!("main;{name}"));
    }
}

#[test]
fn cpp_20() {
    assert_named(&[
        ("_ZN3geo5scaleITkSt14floating_pointdEET_S1_", "geo::scale<...>"),
        ("_ZN3geo4Grid2atITnDaLi7EEEiv", "geo::Grid::at<...>"),
        ("_ZN3geo4clipIlQsr3stdE8integralIT_EEEvS1_", "geo::clip<...>"),
        ("_ZN3geoW6shapes4areaEv", "geo::area"),
        ("_ZN3geo4TaskawEv", "geo::Task::operator co_await"),
    ]);
}

#[test]
fn a_literal_operator() {
    assert_named(&[("_ZN3geoli4_degEe", "geo::operator\"\" _deg")]);
}

#[test]
fn a_lambdas_function_has_no_parameters() {
    assert_named(&[(
        "_ZZNK3geo4Grid4walkEPKclENKUliE_clEi",
        "geo::Grid::walk::{lambda(int)#1}::operator()",
    )]);
}

#[test]
fn d_and_ocaml() {
    assert_named(&[
        ("_D3geo6shapes__T4GridTdZQi4areaMFiZd", "geo.shapes.Grid!(double).Grid.area"),
        ("_Dmain", "D main"),
        ("camlGeo__Shapes__area_271", "Geo.Shapes.area_271"),
    ]);
}

#[test]
fn only_a_compilers_suffixes_are_cut() {
    assert_named(&[
        ("grid.part", "grid.part"),
        ("grid.clone", "grid.clone"),
        ("grid.cold", "grid.cold"),
        ("walk.part.0", "walk"),
        ("main.cold", "main"),
    ]);
}

#[test]
fn a_stub_is_named_after_its_ifunc() {
    let folded = record(&["-F", HIGH_RATE, "--", Workload::c("names/ifuncs.c", &[]).path()]).folded;
    folded.assert_at_least(3.0, "main;picked@plt");
    folded.assert_at_least(3.0, "main;cloned@plt");
    crate::assert_no_frame(&folded.mentioning("@plt"), "resolver");
}
