//! Names the vDSO's unexported functions.

use super::exports::Exports;
use crate::arch::jumps::final_jump_target;
use crate::binaries::CodeFile;

/// A wrapper holds a landing pad, a frame that is set up and dropped, and the jump.
const LONGEST_WRAPPER_BYTES: u64 = 16;

/// Some kernels export a mere jump to the function that does the work. If `address` is in such a
/// function, gives the address of the export.
pub fn wrapper_of(vdso: &CodeFile, exports: &Exports, address: u64) -> Option<u64> {
    let start = vdso.function_start(address)?;
    let mut wrappers = exports.functions().filter(|f| f.end - f.start <= LONGEST_WRAPPER_BYTES);
    let wrapper = wrappers.find(|function| {
        let offset = vdso.offset_of(function.start).unwrap_or(u64::MAX) as usize;
        let code = vdso.bytes().get(offset..).unwrap_or_default();
        let code = code.get(..(function.end - function.start) as usize).unwrap_or_default();
        final_jump_target(code, function.end) == Some(start)
    })?;
    Some(wrapper.start)
}
