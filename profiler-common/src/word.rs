//! A word of memory that the kernel and user space both use.

#![cfg_attr(target_arch = "bpf", allow(unsafe_code, reason = "BPF has atomics only as intrinsics"))]

use core::sync::atomic::AtomicU64;

#[cfg(target_arch = "bpf")]
pub(crate) use in_kernel::keep_order;
#[cfg(not(target_arch = "bpf"))]
pub(crate) use in_user_space::keep_order;

/// `get` acquires, `set` releases, and `peek` and `put` do neither. The updates that return the old value are
/// full barriers.
#[derive(Default)]
#[repr(transparent)]
pub struct Word(AtomicU64);

#[cfg(target_arch = "bpf")]
mod in_kernel {
    use core::intrinsics::{
        AtomicOrdering, atomic_and, atomic_cxchg, atomic_or, atomic_xadd, atomic_xchg,
    };

    use crate::arch::REORDERS_ACCESSES;

    const ORDER: AtomicOrdering = AtomicOrdering::SeqCst;

    /// Keeps earlier accesses before later ones, as far as acquiring and releasing need. BPF has no
    /// fence, but an exchange is a full one, and on the stack it contends with no other CPU.
    #[inline(always)]
    pub fn keep_order() {
        if REORDERS_ACCESSES {
            core::hint::black_box(exchange_on_stack());
        }
    }

    /// Inlined, it could leave its pointer in the register for results, which the verifier refuses.
    #[inline(never)]
    fn exchange_on_stack() -> u64 {
        let mut slot = 0;
        // SAFETY: the pointer is to a live, aligned word.
        unsafe { atomic_xchg::<_, ORDER>(core::hint::black_box(&raw mut slot), 0) }
    }

    /// BPF v3 has no atomic load or store.
    impl super::Word {
        #[inline(always)]
        pub fn get(&self) -> u64 {
            let value = self.peek();
            keep_order();
            value
        }

        #[inline(always)]
        pub fn peek(&self) -> u64 {
            // SAFETY: the pointer comes from a live, aligned word.
            unsafe { self.0.as_ptr().read_volatile() }
        }

        #[inline(always)]
        pub fn set(&self, value: u64) {
            keep_order();
            self.put(value);
        }

        #[inline(always)]
        pub fn put(&self, value: u64) {
            // SAFETY: the word is live and aligned, and an atomic may be written while shared.
            unsafe { self.0.as_ptr().write_volatile(value) }
        }

        #[inline(always)]
        pub fn add(&self, amount: u64) -> u64 {
            // SAFETY: the pointer comes from a live atomic.
            unsafe { atomic_xadd::<_, _, ORDER>(self.0.as_ptr(), amount) }
        }

        #[inline(always)]
        pub fn set_bits(&self, bits: u64) -> u64 {
            // SAFETY: the pointer comes from a live atomic.
            unsafe { atomic_or::<_, _, ORDER>(self.0.as_ptr(), bits) }
        }

        #[inline(always)]
        pub fn keep_bits(&self, bits: u64) -> u64 {
            // SAFETY: the pointer comes from a live atomic.
            unsafe { atomic_and::<_, _, ORDER>(self.0.as_ptr(), bits) }
        }

        #[inline(always)]
        pub fn exchange(&self, new: u64) -> u64 {
            // SAFETY: the pointer comes from a live atomic.
            unsafe { atomic_xchg::<_, ORDER>(self.0.as_ptr(), new) }
        }

        /// Stores `new` if the value is `expected`. Returns the old value either way.
        #[inline(always)]
        pub fn exchange_if(&self, expected: u64, new: u64) -> u64 {
            // SAFETY: the pointer comes from a live atomic.
            unsafe { atomic_cxchg::<_, ORDER, ORDER>(self.0.as_ptr(), expected, new).0 }
        }
    }
}

#[cfg(not(target_arch = "bpf"))]
mod in_user_space {
    use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

    pub fn keep_order() {
        core::sync::atomic::fence(AcqRel);
    }

    impl super::Word {
        pub fn peek(&self) -> u64 {
            self.0.load(Relaxed)
        }

        pub fn get(&self) -> u64 {
            self.0.load(Acquire)
        }

        pub fn set(&self, value: u64) {
            self.0.store(value, Release);
        }

        /// Stores `new` if the value is `expected`. Returns the old value either way.
        pub fn exchange_if(&self, expected: u64, new: u64) -> u64 {
            self.0.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|old| old)
        }
    }
}

impl core::ops::Deref for Word {
    type Target = AtomicU64;

    #[inline(always)]
    fn deref(&self) -> &AtomicU64 {
        &self.0
    }
}
