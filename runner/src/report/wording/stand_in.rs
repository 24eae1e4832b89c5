//! Findings of a call that reached a stand-in: the decoy that a test with labs has in place of the default session.

use super::Wording;
use super::protection::session_event;
use crate::base::text::shortened;
use crate::model::{InPane, Misdirection, SessionEvent, StrayRequest, Tool};

const LONGEST_TEXT: usize = 100;
const CONSEQUENCE: &str = "without tripline that is your live session";

impl Wording<'_> {
    /// The words for the stand-in of this family.
    fn stand_in(&self, tool: Tool, family: &str) -> String {
        let mut families = self.registry.families.iter();
        let is_named = tool == Tool::Herdr
            && families.any(|known| known.name == family && known.in_pane == InPane::Named);
        format!(
            "the stand-in for your {} {tool} session",
            if is_named { "named or default" } else { "default" }
        )
    }

    pub(super) fn stray_request(&self, tool: Tool, request: &StrayRequest, family: &str) -> String {
        let StrayRequest { name, by, why } = request;
        let sender = match by {
            Some(process) => self.command(process),
            None => "a client".to_owned(),
        };
        let request = match name.as_str() {
            "" => "a request without a method".to_owned(),
            name => format!("`{}`", shortened(&self.hide(name), LONGEST_TEXT)),
        };
        let causes: Vec<String> = why.iter().map(|cause| misdirection(tool, cause)).collect();
        let because =
            if causes.is_empty() { String::new() } else { format!(", because {}", causes.join(", and ")) };
        format!("{sender} sent {request} to {}{because}; {CONSEQUENCE}", self.stand_in(tool, family))
    }

    pub(super) fn stand_in_change(&self, tool: Tool, event: &SessionEvent, family: &str) -> String {
        let event = match event {
            SessionEvent::Typed(Some(text)) => {
                SessionEvent::Typed(Some(shortened(&self.hide(text), LONGEST_TEXT).into()))
            }
            other => other.clone(),
        };
        format!(
            "the test reached {}, which {}; {CONSEQUENCE}",
            self.stand_in(tool, family),
            session_event(&event)
        )
    }
}

/// Says why a call went to the default session and not to the lab.
fn misdirection(tool: Tool, cause: &Misdirection) -> String {
    match cause {
        Misdirection::FlagAfterSeparator(flag) => format!("{tool} does not read `{flag}` after `--`"),
        Misdirection::FlagAfterCommand(flag) => format!("`{flag}` picks a server only before the command"),
        Misdirection::LastFlagWon(flag) => format!("the last `{flag}` wins, also in text for a pane"),
        Misdirection::Outranked { winner, loser } => format!("{winner} outranked {loser}"),
        Misdirection::Variable(name) => format!("{name} leads there"),
        Misdirection::NamesDefault => "it names that session".to_owned(),
        Misdirection::NamesNoSession => "nothing named another".to_owned(),
    }
}

pub fn advice(tool: Tool) -> String {
    let flag = match tool {
        Tool::Herdr => "--session",
        Tool::Tmux => "-L",
    };
    format!(
        "send it to the lab: start the call with `{tool} {flag} \"$TRIPLINE_LAB\"`, or run the command that makes it \
         under `\"$TRIPLINE\" lab exec \"$TRIPLINE_LAB\" --`"
    )
}
