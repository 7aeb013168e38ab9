//! The functions of the allocators, by name, and what their arguments mean.

use profiler_common::heap::Operation;

/// How the allocators tell their own copies of the standard functions apart. Rust's crate for
/// jemalloc uses the third.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "tc_", "mi_"];
/// A file with one of these has C++ operators that go round `malloc` and `free`.
pub const OWN_OPERATORS: [&str; 5] =
    ["mallctl", "je_mallctl", "_rjem_mallctl", "tc_malloc", "mi_malloc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub operation: Operation,
    /// The argument that is each of the operands of a [`profiler_common::heap::Probe`].
    pub operands: [Option<u8>; 4],
    /// Whether the result can lie inside what an inner call returned.
    pub encloses: bool,
    pub can_throw: bool,
}

impl Signature {
    const FREE: Self = Self::of(Operation::Heap, [Some(0), None, None, None]);

    const fn of(operation: Operation, operands: [Option<u8>; 4]) -> Self {
        Self { operation, operands, encloses: false, can_throw: false }
    }

    fn heap(block: Option<u8>, size: u8, count: Option<u8>) -> Self {
        Self::of(Operation::Heap, [block, Some(size), count, None])
    }

    fn enclosing(self) -> Self {
        Self { encloses: true, ..self }
    }

    pub fn returns_memory(self) -> bool {
        self.operands[1].is_some() && self.operation != Operation::Unmap
    }

    /// As `calloc` and `realloc` may.
    pub fn may_call_malloc(self) -> bool {
        self.operation == Operation::Heap && self.operands[1].is_some_and(|size| size > 0)
    }

    pub fn is_for_mappings(self) -> bool {
        matches!(self.operation, Operation::Map | Operation::Unmap | Operation::Remap)
    }

    pub fn is_free(self) -> bool {
        self == Self::FREE
    }
}

pub fn signature(symbol: &str, has_own_operators: bool) -> Option<Signature> {
    let name = symbol.split('@').next()?;
    let own = || operator(name).or_else(|| mimalloc(name.strip_prefix("mi_")?));
    (PREFIXES.iter().find_map(|prefix| standard(name.strip_prefix(prefix)?)))
        .or_else(|| mapping(name))
        .or_else(|| has_own_operators.then(own)?)
}

/// C's, POSIX's and jemalloc's. The rest, such as `reallocarray` and `strdup`, call these.
fn standard(name: &str) -> Option<Signature> {
    Some(match name {
        "malloc" | "mallocx" => Signature::heap(None, 0, None),
        "calloc" => Signature::heap(None, 1, Some(0)),
        "realloc" | "rallocx" => Signature::heap(Some(0), 1, None),
        "aligned_alloc" | "memalign" => Signature::heap(None, 1, None).enclosing(),
        "valloc" | "pvalloc" => Signature::heap(None, 0, None).enclosing(),
        "posix_memalign" => {
            Signature::of(Operation::Store, [Some(0), Some(2), None, None]).enclosing()
        }
        "free" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx" => Signature::FREE,
        _ => return None,
    })
}

fn mapping(name: &str) -> Option<Signature> {
    Some(match name {
        "mmap" | "mmap64" => Signature::of(Operation::Map, [0, 1, 2, 3].map(Some)),
        "munmap" => Signature::of(Operation::Unmap, [Some(0), Some(1), None, None]),
        "mremap" => Signature::of(Operation::Remap, [Some(0), Some(2), Some(1), None]),
        _ => return None,
    })
}

/// C++'s global `new` and `delete`, apart from the placement forms.
fn operator(name: &str) -> Option<Signature> {
    let after = |starts: [&str; 2]| starts.iter().find_map(|start| name.strip_prefix(start));
    let is_usual = |rest: &&str| {
        let rest = rest.strip_prefix("St11align_val_t").unwrap_or(rest);
        rest.is_empty() || rest == "RKSt9nothrow_t"
    };
    if after(["_Znwm", "_Znam"]).filter(is_usual).is_some() {
        // Even the forms that throw nothing call the program's handler, which may.
        return Some(Signature { can_throw: true, ..Signature::heap(None, 0, None) });
    }
    let unsized_rest = after(["_ZdlPv", "_ZdaPv"]).map(|it| it.strip_prefix('m').unwrap_or(it));
    unsized_rest.filter(is_usual).map(|_| Signature::FREE)
}

/// Its names are made of parts: `heap_` adds a first argument, and `_aligned` later ones.
fn mimalloc(name: &str) -> Option<Signature> {
    let (first, name) = name.strip_prefix("heap_").map_or((0, name), |rest| (1, rest));
    let aligned = name.strip_suffix("_aligned").or_else(|| name.strip_suffix("_aligned_at"));
    let signature = match aligned.unwrap_or(name) {
        "malloc" | "zalloc" | "malloc_small" | "zalloc_small" => Signature::heap(None, first, None),
        "calloc" | "mallocn" => Signature::heap(None, first + 1, Some(first)),
        "realloc" | "reallocf" | "rezalloc" => Signature::heap(Some(first), first + 1, None),
        "reallocn" | "recalloc" => Signature::heap(Some(first), first + 2, Some(first + 1)),
        "new" if first == 0 => return operator("_Znwm"),
        "free" | "free_size" if first == 0 => return Some(Signature::FREE),
        _ => return None,
    };
    Some(Signature { encloses: aligned.is_some(), ..signature })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_allocator_s_own_functions_match() {
        for name in ["_ZnwmPv", "_ZdlPvS_", "mi_heap_new", "zalloc", "heap_malloc", "zmalloc"] {
            assert_eq!(signature(name, true), None, "{name}");
        }
        assert_eq!(signature("_Znwm", false), None);
        assert!(signature("_ZnamSt11align_val_tRKSt9nothrow_t", true).unwrap().can_throw);
        assert!(signature("_ZdlPvmSt11align_val_t", true).unwrap().is_free());
        assert!(signature("_rjem_sdallocx", false).unwrap().is_free());
        let recalloc = signature("mi_heap_recalloc_aligned_at", true).unwrap();
        assert_eq!(
            (recalloc.operands, recalloc.encloses),
            ([Some(1), Some(3), Some(2), None], true)
        );
    }
}
