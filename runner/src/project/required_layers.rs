//! Refuses a run on a host that lacks the layers which `--require-layers` or a lane requires.

use super::Project;
use crate::base::error::{Error, ErrorClass, Result};
use crate::confine::Enforcement;
use crate::engine::LayerAbsence;
use crate::model::{FamilyId, Feature, Layer};
use crate::report::wording;

impl Project<'_> {
    /// Whether any layer would confine the family's tests here.
    pub fn has_a_layer(&mut self, family: FamilyId) -> Result<bool> {
        for layer in self.registry.families[family].layers {
            if self.engine.has_layer(layer).map_err(|failure| self.wording.error(failure))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
    /// Call this before any of the project's code runs, since the point is not to run that code unconfined.
    pub fn check_required_layers(&mut self) -> Result<()> {
        let required = self.engine.options().required_layers;
        if required.is_empty() {
            return Ok(());
        }
        let has_seatbelt =
            self.registry.families.iter().any(|family| family.layers.contains(Layer::Seatbelt));
        if (required & Layer::on_by_default()).contains(Layer::Seatbelt) && !has_seatbelt {
            let summary = "no test ran, as seatbelt is required and every family switches it off";
            return Err(Error::new(ErrorClass::Tripped, summary)
                .help("remove `seatbelt = false` from the `layers` of each family that is to have it"));
        }

        let wanted = self.engine.options().layers & (Layer::USUAL | required);
        let (granted, refusals) = self.engine.probe_host(Enforcement::of(wanted))?;
        let mut missing = Vec::new();
        for layer in required & !granted.layers {
            let absence = match Feature::Layer(layer).refusal_among(&refusals) {
                Some(refusal) => LayerAbsence::Refused(refusal.clone()),
                None => LayerAbsence::OffForRun,
            };
            missing.push(format!("{layer} ({})", wording::layer_absence(&absence)));
        }
        if missing.is_empty() {
            return Ok(());
        }
        let summary = format!("no test ran, as required layers are missing: {}", missing.join("; "));
        Err(Error::new(ErrorClass::Tripped, summary).help("`tripline doctor` says how to get them"))
    }
}
