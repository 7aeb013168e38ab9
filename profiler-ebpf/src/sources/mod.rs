//! What triggers a walk. Each source has its entry points here, and its twin in user space says
//! what to attach them to.
//!
//! A source that counts moments, as ticks are, calls [`crate::count::moment`] with a weight. One that
//! measures waits opens and closes them in [`crate::threads`].

mod calls;
mod heap;
mod hits;
mod locks;
mod resume;
mod scheduler;
mod sleepers;
mod tick;
mod wakers;
