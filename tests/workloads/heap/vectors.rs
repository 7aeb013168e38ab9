//! Leaks 100 MiB while ten times that comes and goes.

use std::hint::black_box;

#[inline(never)]
fn leak() {
    black_box(Vec::<u8>::with_capacity(1024).leak());
}

#[inline(never)]
fn harmless() {
    black_box(vec![0u8; 2048]);
}

fn main() {
    for _ in 0..100 * 1024 {
        (0..5).for_each(|_| harmless());
        leak();
    }
}
