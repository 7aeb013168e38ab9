//! HotSpot's and V8's frames are not read on this CPU: see `HAS_TAIL_CALLS`. The shared
//! walks are still compiled, and so need these names. They never run.

pub mod hotspot {
    use core::ops::Range;

    use crate::arch::{Activation, Cursor};
    use crate::runtimes::hotspot::{Interpreted, Stub};

    pub fn interpreted<M>(
        _: &mut Activation,
        _: &Cursor,
        _: &mut M,
        _: Range<u64>,
        _: u16,
    ) -> Interpreted {
        Interpreted { method: 0, bytecode_pointer: 0 }
    }

    pub fn compiled<M>(_: &mut Activation, _: &mut M, _: &Range<u64>, _: u64, _: bool) -> bool {
        false
    }

    pub fn interrupted_stub<M>(_: &mut Activation, _: &Cursor, _: &mut M, _: &Range<u64>, _: Stub) {
    }

    pub fn skip_pushed_arguments<M>(_: &mut Activation, _: &mut M) {}
}

pub mod v8 {
    use crate::arch::Activation;
    use crate::runtimes::v8::State;

    pub const FUNCTION_REGISTER: u8 = 0;
    pub const BYTECODE_REGISTER: u8 = 0;
    pub const OFFSET_REGISTER: u8 = 0;
    pub const POPPED_BYTES: u64 = 0;

    pub fn interrupted<M>(_: &mut Activation, _: &mut M, _: bool, _: bool) -> Option<State> {
        None
    }
}
