//! Words for hints: a side effect of the sandbox that may have made a test fail, and its remedy.

use super::Wording;
use super::violations::{Author, allow_path};
use crate::base::text::{listed, shell_word};
use crate::model::{Remedy, SideEffect};

impl Wording<'_> {
    pub(super) fn remedy(&self, remedy: &Remedy, author: Author) -> String {
        match remedy {
            Remedy::ObserveBy(mechanism) => format!("`observe-by = \"{mechanism}\"` avoids that"),
            Remedy::PtraceFlag => "if the command reported EINTR, `--ptrace` avoids that".to_owned(),
            Remedy::Prove => format!(
                "`network = \"private\"` or `parallel = false` keeps them apart, and `tripline prove --family {}` \
                 names those that share one",
                author.family
            ),
            Remedy::GuardedNetwork => "`network = \"guarded\"` reaches the hosts in `allow.hosts`".to_owned(),
            Remedy::Pass(name) => format!("`env.pass = [\"{name}\"]` gives the test yours"),
            Remedy::Terminal => "`--debug` lends it yours, and a tool such as `script` gives it one of its own".to_owned(),
            Remedy::OwnCargoHome => {
                "`env.pass = [\"!CARGO_HOME\"]` gives it one of its own, and `allow.write` lets it update your downloads"
                    .to_owned()
            }
            Remedy::AllowRead(path) => {
                format!("if it needs that, {} opens it", allow_path("read", &self.path(path)))
            }
            Remedy::AllowPort(port) => format!(
                "if a firewall rule forwards that port, as Docker's may, `allow = {{ ports = [{}] }}` opens it",
                self.hide_in_name(&port.to_string())
            ),
            Remedy::AllowWrite(path) => {
                format!("if it needs that, {} allows it", allow_path("write", &self.path(path)))
            }
            Remedy::AllowSocket(path) => {
                format!("if it needs that, {} allows it", allow_path("sockets", &self.path(path)))
            }
            Remedy::MoveOrSwitchOff { sandboxes_to, layers } => {
                let keys = listed(layers.iter().map(|layer| format!("{layer} = false")));
                let moved = sandboxes_to
                    .as_ref()
                    .map(|folder| format!("`TRIPLINE_TMP={}`", shell_word(&self.hide(&**folder))));
                match moved {
                    Some(moved) if layers.is_empty() => format!("{moved} moves the sandboxes"),
                    Some(moved) => format!("{moved} together with `layers = {{ {keys} }}` ends that"),
                    None => format!("`layers = {{ {keys} }}` switches that off"),
                }
            }
        }
    }

    pub(super) fn side_effect(&self, effect: &SideEffect) -> String {
        match effect {
            SideEffect::NoSetuid => "setuid programs do not work under a layer".into(),
            SideEffect::NoMounts => "Landlock forbids mounts".into(),
            SideEffect::OwnersUnmapped => {
                "in a user namespace, other users' files seem to be nobody's".into()
            }
            SideEffect::IdsUnmapped => {
                "in a user namespace, setuid, setgid or chown to another user or group fails with EINVAL".into()
            }
            SideEffect::NoTerminal => "a test has no terminal".into(),
            SideEffect::ReadOnlyCargoHome => "the test has your CARGO_HOME, and may not write to it".into(),
            SideEffect::NoLinksAcrossMounts => "a link or a rename cannot enter or leave the sandbox".into(),
            SideEffect::NoRoom(place) => {
                format!("its sandbox lay in {}, which may be too small", self.path(place))
            }
            SideEffect::PortInUse => "other tests ran beside it, and one may have held its port".into(),
            SideEffect::ClosedPort(port) => format!("nothing listened at port {}", self.hide_in_name(&port.to_string())),
            SideEffect::PrivateNetwork => "a private network has only its own loopback".into(),
            SideEffect::NoSystemBus(_) => "the system bus was kept out of its reach".into(),
            SideEffect::OneListener => "there can be only one seccomp listener".into(),
            SideEffect::ReadOnlyHome => "the real home is mounted read-only".into(),
            SideEffect::SeatbeltRefusal => {
                "seatbelt refuses what leaves the sandbox, ports that were in use as the run began, secrets that \
                 `allow.read` does not open, and setuid programs"
                    .into()
            }
            SideEffect::SeatbeltNoNesting => "under seatbelt, a test cannot start a sandbox of its own".into(),
            SideEffect::SeatbeltNoSetuid => {
                "under seatbelt, setuid programs such as `sudo`, `top` and the `login` of Apple's screen do not start"
                    .into()
            }
            SideEffect::SeatbeltNoSignals => "seatbelt refuses signals to outside processes, even `kill -0`".into(),
            SideEffect::SeatbeltNoKeychain => "seatbelt closes the keychain".into(),
            SideEffect::SeatbeltNoServices => {
                "seatbelt refuses `defaults write`, Apple events, `open` and `launchctl bootstrap`".into()
            }
            SideEffect::SeatbeltClosesFolder(path) => format!("seatbelt refuses writes to {}", self.path(path)),
            SideEffect::LandlockRefusal => "Landlock refuses what leaves the sandbox".into(),
            SideEffect::HiddenInTmp(path) => format!("the test's private /tmp hides {}", self.hide(&**path)),
            SideEffect::InterruptedCall => {
                "a signal interrupted a call that was waiting for the observer".into()
            }
            SideEffect::NoDebugger => "a test that is observed by ptrace cannot use a debugger".into(),
            SideEffect::CacheRefused(path) => {
                format!("the observer refused a write to {}, a tool's cache", self.path(path))
            }
            SideEffect::HiddenSecret(path) => format!("{} is hidden from tests", self.path(path)),
            SideEffect::CargoBuildsAgain => {
                "under each new HOME, Cargo builds the registry's crates again".into()
            }
            SideEffect::NoIoUring => "the observer refused io_uring, whose calls it cannot see".into(),
        }
    }
}
