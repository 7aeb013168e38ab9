//! Buckets for the lengths of calls: sixteen to each doubling, so one is at most 6.25% wide.

const STEP_BITS: u32 = 4;
const STEPS: u64 = 1 << STEP_BITS;
/// The last bucket starts at about 39 hours, and takes everything longer too.
pub const BUCKETS: usize = 44 * STEPS as usize;

/// It has no loop and few branches, since eBPF has no instruction that counts leading zeroes.
#[inline(always)]
pub fn bucket(ns: u64) -> usize {
    let (mut top, mut shift) = (ns, 0);
    for bits in [32, 16, 8, 4, 2, 1] {
        let is_longer = ((top >> bits) >> STEP_BITS).wrapping_neg() >> 63;
        let step = core::hint::black_box(is_longer) * bits;
        (top, shift) = (top >> step, shift + step);
    }
    ((shift * STEPS + top) as usize).min(BUCKETS - 1)
}

/// The shortest length in a bucket. The next bucket's is where this one ends.
pub const fn start_ns(bucket: usize) -> u64 {
    let (doublings, step) = (bucket as u64 / STEPS, bucket as u64 % STEPS);
    if doublings == 0 { step } else { (STEPS + step) << (doublings - 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_meet_and_each_holds_its_own_ends() {
        for index in 0..BUCKETS {
            let (start, end) = (start_ns(index), start_ns(index + 1));
            assert_eq!([bucket(start), bucket(end - 1)], [index; 2]);
            assert!(end - start <= (start / STEPS).max(1));
        }
        assert_eq!(bucket(u64::MAX), BUCKETS - 1);
    }
}
