//! Which functions a name stands for.

use super::{Program, disassemble};
use crate::probes::names::{Pattern, is_fragment, split_path};

/// The symbols that hold the entries of `name`.
fn entered(program: &Program, name: &str) -> Vec<String> {
    let (entries, _) = program.function(name).unwrap();
    let mut code = disassemble(&program.path);
    code.retain(|_, code| entries.iter().any(|entry| code.contains_key(&entry.site.offset)));
    assert_eq!(code.len(), entries.len());
    code.into_keys().collect()
}

#[test]
fn a_cpp_name_is_as_narrow_as_it_is_written() {
    let program = Program::build(&["g++", "-O2"], "probes/overloads.cpp");
    let [by_text, by_number] = ["_ZN4shop5priceEPKcd", "_ZN4shop5priceEi"];
    let [of_int, of_long] = ["_ZNK4shop4TillIiE5tallyEi", "_ZNK4shop4TillIlE5tallyEl"];
    for (name, symbols) in [
        ("shop::price", &[by_text, by_number][..]),
        ("shop::price(int)", &[by_number]),
        ("shop::price(char const *,double)", &[by_text]),
        (by_number, &[by_number]),
        ("shop::Till::tally", &[of_int, of_long]),
        ("shop::Till<long>::tally", &[of_long]),
        ("shop::Till::tally(int)", &[of_int]),
        ("shop::Till<int>::tally(int) const", &[of_int]),
        ("shop::Till::operator<", &["_ZNK4shop4TillIiEltERKS1_", "_ZNK4shop4TillIlEltERKS1_"]),
        ("shop::shelf<7>", &["_ZN4shop5shelfILi7EEEiv"]),
    ] {
        assert_eq!(entered(&program, name), symbols, "{name}");
    }
    assert!(program.refusal("shop::shelf").contains("stands for 65 functions"));
    assert!(program.refusal("price").contains("the nearest: shop::price"));
    assert!(program.refusal("shop::price(long)").contains("the nearest: shop::price"));
}

#[test]
fn clones_are_entries_and_cold_parts_are_not() {
    let program = Program::places();
    assert_eq!(entered(&program, "cloned"), ["cloned.constprop.0"]);
    assert_eq!(entered(&program, "with_cold_part"), ["with_cold_part"]);
    assert_eq!(entered(&program, "leaf_alias"), entered(&program, "leaf"));
    assert!(program.refusal("only_inlined").contains("exists only inlined"));
    assert!(program.refusal("chosen").contains("is an ifunc"));
}

#[test]
fn rust_names_need_no_hash_and_no_type_arguments() {
    for (name, symbol) in [
        ("core::fmt::write", "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123"),
        ("shop::Till::add", "_ZN4shop13Till$LT$T$GT$3add17h0123456789abcdefE"),
        ("shop::spin", "_RINvCs1234_4shop4spinmEB2_"),
        ("shop::Till::add", "_RNvMCs1234_4shopNtB2_4Till3add"),
    ] {
        assert!(Pattern::new(name).matches(symbol), "{name}");
        assert!(!Pattern::new(&name[1..]).matches(symbol), "{name}");
    }
    assert!(!is_fragment("_ZN29_$LT$a..part..B$u20$as$u20$C$GT$1f17h0123456789abcdefE"));
    assert!(is_fragment("parse.part.0.isra.0"));
}

#[test]
fn a_path_ends_at_the_first_single_colon() {
    for (text, parts) in [
        ("a::b", (None, "a::b")),
        ("libc:a::b", (Some("libc"), "a::b")),
        ("f[abi:cxx11]", (None, "f[abi:cxx11]")),
        ("./é:f[abi:cxx11]", (Some("./é"), "f[abi:cxx11]")),
    ] {
        assert_eq!(split_path(text), parts);
    }
}
