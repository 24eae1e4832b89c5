//! The inputs of a process that runs one test after another.

use std::collections::HashSet;

use super::record::InputSet;
use super::shared::SharedId;

/// Each test's record holds all the inputs so far. To keep records small, they are kept in a few sets that many records
/// share: each set is more than twice as large as the next.
#[derive(Default)]
pub struct GrowingInputs {
    sets: Vec<InputSet>,
    known: HashSet<SharedId>,
}

impl GrowingInputs {
    pub fn add(&mut self, inputs: &InputSet) {
        let mut new = Vec::from_iter(inputs.iter().filter(|input| self.known.insert(input.id())).cloned());
        if new.is_empty() {
            return;
        }
        while let Some(small) = self.sets.pop_if(|last| last.len() <= 2 * new.len()) {
            new.splice(..0, small.iter().cloned());
        }
        self.sets.push(InputSet::new(new));
    }

    pub fn sets(&self) -> &[InputSet] {
        &self.sets
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::super::record::StoredInput;
    use super::super::shared::SharedValue;
    use super::*;
    use crate::base::fingerprint::Fingerprint;
    use crate::model::Lookup;

    #[test]
    fn every_input_is_kept_once_in_a_few_sets() {
        let input = |number: usize| {
            let path = PathBuf::from(number.to_string()).into();
            SharedValue::new(StoredInput { path, how: Lookup::Read, state: Fingerprint::of(number) })
        };
        let inputs = Vec::from_iter((0..1000).map(input));
        let mut growing = GrowingInputs::default();
        for last in 0..inputs.len() {
            growing.add(&InputSet::new(vec![inputs[0].clone(), inputs[last].clone()]));
            assert!(growing.sets().iter().flat_map(|set| set.iter()).eq(&inputs[..=last]));
            assert!(growing.sets().len() <= 10);
        }
    }
}
