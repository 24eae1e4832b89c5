//! Narrows a set of suspects down by halving.

/// A subset that still has the effect, and loses it without any one of its members.
///
/// The whole of `suspects` must have the effect, and the empty set must not.
/// Each culprit costs about log2(n) + 1 trials.
pub fn smallest<T: Clone, E>(
    mut suspects: &[T],
    mut has_effect: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    let mut culprits = Vec::new();
    while !suspects.is_empty() {
        // The shortest run of suspects that has the effect, beside the culprits so far, ends in a culprit.
        let mut too_few = 0;
        let mut enough = suspects.len();
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if has_effect(&[&suspects[..middle], &culprits].concat())? {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        culprits.insert(0, suspects[too_few].clone());
        suspects = &suspects[..too_few];
        if !suspects.is_empty() && has_effect(&culprits)? {
            break;
        }
    }
    Ok(culprits)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn finds_a_minimal_set_in_logarithmic_time(
            sufficient in prop::collection::vec(prop::collection::btree_set(0..1024_u32, 1..4), 1..3),
        ) {
            let effect = |some: &[u32]| sufficient.iter().any(|set: &BTreeSet<u32>| set.iter().all(|member| some.contains(member)));
            let all: Vec<u32> = (0..1024).collect();
            let mut trials = 0;
            let found = smallest(&all, |some| { trials += 1; Ok::<_, ()>(effect(some)) }).unwrap();
            prop_assert!(effect(&found));
            for at in 0..found.len() {
                prop_assert!(!effect(&[&found[..at], &found[at + 1..]].concat()));
            }
            prop_assert!(trials <= 11 * found.len());
        }
    }
}
